package node

import (
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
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

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
