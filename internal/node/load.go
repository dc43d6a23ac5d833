package node

import (
	"context"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// loadWindow is the time over which a task's use of the processor is taken.
const loadWindow = 100 * time.Millisecond

// Load implements [wire.Node]. Nothing is measured unless someone asks.
func (n *Node) Load(ctx context.Context, id model.AllocID) (map[string]model.Load, error) {
	loads := map[string]model.Load{}
	runner := n.runner(id)
	if runner == nil {
		return loads, nil
	}
	earlier := runner.usage(ctx)
	select {
	case <-time.After(loadWindow):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for name, now := range runner.usage(ctx) {
		// A task that has restarted meanwhile counts from zero again.
		if before, ok := earlier[name]; ok && before.CPUTime <= now.CPUTime {
			loads[name] = now.Since(before)
		}
	}
	return loads, nil
}

// usage reads each task that has a process. One that is just ending is left out.
func (r *allocRunner) usage(ctx context.Context) map[string]model.Usage {
	all := map[string]model.Usage{}
	for _, task := range r.tasks {
		if process := task.watched.Load(); process != nil {
			if usage, err := (*process).Usage(ctx); err == nil {
				all[task.spec.Name] = usage
			}
		}
	}
	return all
}
