package node

import (
	"context"
	"errors"
	"path"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
)

// watchMounts dooms the process when one of its allocation's mounts must be made again (G8). The
// journal has the reason before the process has a signal, so no crash makes the exit a failure.
func (t *taskRunner) watchMounts(ctx context.Context, pid int, doom context.CancelCauseFunc) {
	repair := t.record().Repair
	if repair == nil {
		env, paths := t.environment(), map[string][]model.TaskPath{}
		for _, m := range t.spec.Mounts {
			paths[m.Volume] = append(paths[m.Volume], model.TaskPath(path.Join("/", t.expand(m.Destination, env))))
		}
		if repair = t.hold.Follow(ctx, pid, paths); repair == nil {
			return
		}
		t.update(func(r *journal.Task) { r.Repair = repair })
	}
	if t.alloc.save(ctx) == nil {
		doom(errors.New("Stopping, as " + repair.Reason))
	}
}

// excuse spares a task that has failed on a dead mount the restart attempt.
func (t *taskRunner) excuse(ctx context.Context, exit model.Exit) {
	if exit.Success() || t.record().Repair != nil || t.alloc.stopping.Err() != nil {
		return
	}
	if repair := t.hold.Blame(ctx); repair != nil {
		t.update(func(r *journal.Task) { r.Repair = repair })
	}
}

// Sample implements [wire.Node].
func (n *Node) Sample(ctx context.Context, h model.Handle) (*model.Sample, error) {
	return n.volumes.Sample(ctx, h), nil
}
