package node

import (
	"context"
	"errors"
	"syscall"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// restart has the task's process stopped and started again, and does nothing to a task
// that has none. A failure counts against the restart policy. It never blocks.
func (t *taskRunner) restart(reason string, failure bool) {
	t.update(func(r *journal.Task) {
		if r.Status.State == model.TaskRunning && r.Asked == nil {
			r.Asked = &model.AskedRestart{Reason: reason, Failure: failure}
		}
	})
	select {
	case t.asked <- struct{}{}:
	default:
	}
}

// watchRestarts dooms the process once a restart is asked for. The journal has the reason
// before the process has a signal, so no crash makes the exit a failure.
func (t *taskRunner) watchRestarts(ctx context.Context, doom context.CancelCauseFunc) {
	for {
		if asked := t.record().Asked; asked != nil {
			t.update(nil, event(model.EventRestartSignal, "%s", asked.Reason))
			if t.alloc.save(ctx) == nil {
				doom(errors.New("Stopping, to restart")) //nolint:staticcheck // It is an event's text.
			}
			return
		}
		select {
		case <-t.asked:
		case <-ctx.Done():
			return
		}
	}
}

// signal signals the task's main process.
func (t *taskRunner) signal(signal syscall.Signal) error {
	process := t.watched.Load()
	if process == nil {
		return problem.New(problem.Invalid, "Task not running: %q has no process to signal", t.spec.Name)
	}
	return (*process).Signal(signal)
}
