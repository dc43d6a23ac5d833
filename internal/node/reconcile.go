package node

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/wire"
)

// reconcile stops what the assignment no longer wants, and returns the runners that
// are new. A released runner stays until the servers have stored its last word.
func (n *Node) reconcile(assignment wire.Assignment) (fresh []*allocRunner) {
	awaited := map[model.AllocID]bool{}
	for _, assigned := range assignment.Allocs {
		if assigned.Released {
			continue
		}
		a := assigned.Alloc
		awaited[a.ID] = true
		runner := n.runner(a.ID)
		if runner == nil {
			runner = n.newRunner(journal.Alloc{Alloc: *a, JobName: assigned.JobName, JobType: assigned.JobType, Group: *assigned.Group})
			fresh = append(fresh, runner)
			n.mu.Lock()
			n.allocs[a.ID] = runner
			n.mu.Unlock()
		}
		runner.services.assign(assigned.Group.Services, a.Canary)
		runner.delay.Store(int64(assigned.Group.ShutdownDelay))
		if a.Stop && assigned.Rushed {
			runner.rushed.Store(true)
		}
		if a.Lost {
			runner.hurried.Store(true)
		}
		if a.Stop {
			runner.stop("Stopping, as " + a.StopReason)
		} else if a.Lost {
			runner.stop("Stopping, as the allocation had ended when its node went down")
		}
	}
	for _, runner := range n.runners() {
		if !awaited[runner.alloc.ID] {
			runner.dismiss()
			runner.stop("Stopping, as the servers do not know the allocation")
		}
	}
	return fresh
}

func (n *Node) runner(id model.AllocID) *allocRunner {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.allocs[id]
}

func (n *Node) runners() []*allocRunner {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.allocs))
}

// keepers are the allocations whose directories must stay: those that the servers
// still list, for their logs, and those whose tasks may still run.
func (n *Node) keepers(assignment wire.Assignment) map[model.AllocID]bool {
	keep := map[model.AllocID]bool{}
	for _, assigned := range assignment.Allocs {
		keep[assigned.Alloc.ID] = true
	}
	for _, runner := range n.runners() {
		if !closed(runner.released) {
			keep[runner.alloc.ID] = true
		}
	}
	return keep
}

// collector removes the directories of allocations that are gone, away from the loop
// that takes assignments.
type collector struct {
	root layout.Root
	log  *slog.Logger
	// known are the allocations that may have a directory. Only keep touches it.
	known  map[model.AllocID]bool
	doomed chan []model.AllocID
}

func newCollector(root layout.Root, log *slog.Logger) *collector {
	c := &collector{root: root, log: log, known: map[model.AllocID]bool{}, doomed: make(chan []model.AllocID, 1)}
	entries, err := os.ReadDir(string(root.Allocs()))
	if err != nil {
		log.Warn("cannot list the allocations' directories", "error", err)
	}
	for _, entry := range entries {
		c.known[model.AllocID(entry.Name())] = true
	}
	return c
}

// keep dooms every directory but these. An allocation that has gone never comes back.
func (c *collector) keep(keepers map[model.AllocID]bool) {
	var doomed []model.AllocID
	for id := range c.known {
		if !keepers[id] {
			doomed = append(doomed, id)
		}
	}
	c.known = keepers
	for len(doomed) > 0 {
		select {
		case c.doomed <- doomed:
			return
		case earlier := <-c.doomed:
			doomed = append(doomed, earlier...)
		}
	}
}

func (c *collector) run(ctx context.Context) {
	for {
		select {
		case doomed := <-c.doomed:
			for _, id := range doomed {
				if err := mount.RemoveTree(c.root.Alloc(id)); err != nil {
					c.log.Warn("left an allocation's directory", "alloc", id.Short(), "error", err)
				}
			}
		case <-ctx.Done():
			return
		}
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
