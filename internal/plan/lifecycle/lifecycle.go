// Package lifecycle decides which of an allocation's tasks may start, and which must stop.
// It goes by their records alone, so every agent comes to the same answer. It does no I/O.
package lifecycle

import (
	"fmt"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// Task is how far one task has come.
type Task struct {
	*model.Task
	State  model.TaskState
	Failed bool
	// Ran is whether it has ever started, and Begun whether it has since the group last started over.
	Ran, Begun bool
}

// Alloc is an allocation's tasks, and what the servers ask of it.
type Alloc struct {
	Tasks []Task
	// Stopping is set once the allocation is stopped, or [Alloc.Ending] has given a reason.
	Stopping bool
	// Lost allocations have been given up by the servers, so their volumes may be elsewhere.
	Lost       bool
	HasVolumes bool
}

func (a Alloc) some(is func(Task) bool) bool { return slices.ContainsFunc(a.Tasks, is) }

func (t Task) dead() bool { return t.State == model.TaskDead }

// Ending says why the allocation must stop of its own accord, or returns "".
func (a Alloc) Ending() string {
	for _, t := range a.Tasks {
		switch {
		case t.Failed:
			return fmt.Sprintf("task %q failed", t.Name)
		case t.Leader && t.dead():
			return fmt.Sprintf("the leader task %q has ended", t.Name)
		}
	}
	if len(a.Tasks) > 0 && !a.some(func(t Task) bool { return !t.dead() && !t.Sidecar && t.Hook != model.Poststop }) {
		return "the main tasks have ended"
	}
	return ""
}

// MayStart reports whether it is the task's turn.
func (a Alloc) MayStart(t Task) bool {
	if t.Hook == model.Poststop {
		return a.MustStop(t) == "" && !a.some(func(other Task) bool { return other.Hook != model.Poststop && !other.dead() })
	}
	return !a.Stopping && !a.some(func(other Task) bool { return holdsBack(other, t) })
}

func holdsBack(other, t Task) bool {
	switch {
	case other.Failed:
		return true
	case other.State == model.TaskRunning && !other.Begun:
		// The group starts over, and this run is from before. Without hooks there is no order to keep.
		return other.Hook != model.MainTask || t.Hook != model.MainTask
	case other.Hook == model.Prestart && t.Hook != model.Prestart:
		return !other.dead() && (other.Once() || !other.Begun)
	default:
		return other.Hook == model.MainTask && t.Hook == model.Poststart && !other.dead() && !other.Begun
	}
}

// MustStop says why the task must end now, or never start, or returns "". The leader goes
// first, and the sidecars last.
func (a Alloc) MustStop(t Task) string {
	switch {
	case !a.Stopping:
		return ""
	case t.Hook == model.Poststop && a.Lost && a.HasVolumes:
		return "the allocation is lost, and its volumes may be in use elsewhere"
	case t.Hook == model.Poststop && !a.some(func(other Task) bool {
		return other.Hook != model.Poststop && (other.Ran || other.Failed || !other.dead())
	}):
		return "the allocation was stopped before any task had started"
	case t.Hook == model.Poststop:
		return ""
	case !a.Lost && a.some(func(other Task) bool { return other.State == model.TaskRunning && rank(other) < rank(t) }):
		return ""
	default:
		return "the allocation is stopping"
	}
}

func rank(t Task) int {
	switch {
	case t.Hook == model.Poststop:
		return 3
	case t.Leader:
		return 0
	case t.Sidecar:
		return 2
	default:
		return 1
	}
}

// Phase sums the tasks up. It is final only once the poststop tasks have ended too.
func (a Alloc) Phase() model.Phase {
	waiting := func(t Task) bool { return t.State == model.TaskPending }
	switch {
	case a.some(func(t Task) bool { return t.State == model.TaskRunning }):
		return model.Running
	case a.Stopping && a.some(waiting) && a.some(func(t Task) bool { return t.Hook == model.Poststop }) && a.some(func(t Task) bool { return t.Ran }):
		return model.Running
	case a.some(waiting):
		return model.Pending
	case a.some(func(t Task) bool { return t.Failed }):
		return model.Failed
	default:
		return model.Complete
	}
}
