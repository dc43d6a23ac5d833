package node

import (
	"context"
	"log/slog"
	"os"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/wire"
)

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
