package node

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// restart has the task's process stopped and started again, and does nothing to a task
// that has none. A failure counts against the restart policy. It never blocks.
func (t *taskRunner) restart(reason string, failure bool) {
	t.update(func(r *journal.Task) { ask(r, reason, failure) })
}

func ask(r *journal.Task, reason string, failure bool) {
	if r.Status.State == model.TaskRunning && r.Asked == nil {
		r.Asked = &model.AskedRestart{Reason: reason, Failure: failure}
		r.Status.Events = withEvents(r.Status.Events, event(model.EventRestartSignal, "%s", reason))
	}
}

// watchRestarts dooms the process once a restart is asked for. The journal has the reason
// before the process has a signal, so no crash makes the exit a failure.
func (t *taskRunner) watchRestarts(ctx context.Context, doom context.CancelCauseFunc) {
	asked := func() bool { return t.alloc.records[t.spec.Name].Asked != nil }
	if t.alloc.await(ctx, asked) == nil && t.alloc.save(ctx) == nil {
		doom(errors.New("Stopping, to restart")) //nolint:staticcheck // It is an event's text.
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

// Control implements [wire.Node].
func (n *Node) Control(ctx context.Context, request wire.Control) ([]string, error) {
	r := n.runner(request.Alloc)
	switch {
	case r == nil:
		return nil, problem.New(problem.Invalid, "Task not running: allocation %s has ended, or has not reached its node", request.Alloc.Short())
	case request.Task != "" && r.task(request.Task) == nil:
		var names []string
		for _, t := range r.tasks {
			names = append(names, t.spec.Name)
		}
		return nil, problem.New(problem.Invalid, "the allocation has no task %q; it has %s", request.Task, strings.Join(names, ", "))
	case request.Signal != "":
		return r.signalTasks(request)
	}
	names, old, err := r.askRestarts(request)
	if err == nil {
		n.changed()
		err = r.save(ctx)
	}
	if err != nil {
		return nil, err
	}
	// The restart goes on whether or not the caller stays. Nomad's clients pace their batches by this wait.
	return names, r.await(ctx, func() bool {
		return !slices.ContainsFunc(names, func(name string) bool { return old[name] != nil && r.records[name].Asked == old[name] })
	})
}

// askRestarts changes all records in one step. It returns the tasks that will start again,
// and the wishes that last until their processes have ended.
func (r *allocRunner) askRestarts(request wire.Control) (names []string, asked map[string]*model.AskedRestart, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping.Err() != nil {
		return nil, nil, problem.New(problem.Invalid, "Task not running: the allocation has ended or is stopping, so nothing can be restarted")
	}
	reason := "User requested task to restart"
	if request.AllTasks {
		reason = "User requested all tasks to restart"
		r.startOver(reason, func(*model.Task) bool { return true })
	}
	asked = map[string]*model.AskedRestart{}
	for _, t := range r.tasks {
		name, record := t.spec.Name, r.records[t.spec.Name]
		again := request.AllTasks && record.Status.State == model.TaskPending && t.spec.Hook != model.Poststop
		if again || record.Status.State == model.TaskRunning && (request.Task == "" || request.Task == name) {
			ask(&record, reason, false)
			names, asked[name], r.records[name] = append(names, name), record.Asked, record
		}
	}
	if len(names) == 0 {
		return nil, nil, problem.New(problem.Invalid, "Task not running: there is no process to restart").Fix("With -all-tasks, tasks that have ended run again.")
	}
	r.reorder()
	return names, asked, nil
}

func (r *allocRunner) signalTasks(request wire.Control) (names []string, err error) {
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(request.Signal), "SIG")
	signal := unix.SignalNum(name)
	if signal == 0 {
		return nil, problem.New(problem.Invalid, "unknown signal %q; name one like SIGHUP", request.Signal)
	}
	for _, t := range r.tasks {
		if request.Task != t.spec.Name && (request.Task != "" || t.watched.Load() == nil) {
			continue
		}
		if err := t.signal(signal); err != nil {
			return nil, err
		}
		t.update(nil, event(model.EventSignaling, "Task being sent signal %s", name))
		names = append(names, t.spec.Name)
	}
	if len(names) == 0 {
		return nil, problem.New(problem.Invalid, "Task not running: there is no process to signal")
	}
	return names, nil
}
