package node

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/volumes"
	"github.com/berth-project/berth/internal/plan/lifecycle"
)

// poststopPatience bounds a poststop task's wait for volumes, which others may be waiting for.
const poststopPatience = time.Minute

// turns is what an allocation's tasks wait for each other by.
type turns struct {
	// moved is closed and replaced at each change of a record. The allocation's lock
	// guards it, and stoppedAt.
	moved     chan struct{}
	stoppedAt time.Time
	// delay is the group's shutdown_delay, which a new version changes in place.
	delay atomic.Int64
	// rushed is set once no shutdown_delay applies.
	rushed atomic.Bool
	// rebooted is whether the machine has booted since the journal's record was written.
	rebooted bool
}

// view needs the lock. Its tasks are in the group's order.
func (r *allocRunner) view() lifecycle.Alloc {
	view := lifecycle.Alloc{
		Stopping: r.stopping.Err() != nil, Lost: r.hurried.Load() || closed(r.dismissed), HasVolumes: len(r.alloc.Claims) > 0,
	}
	for _, t := range r.tasks {
		view.Tasks = append(view.Tasks, t.view())
	}
	return view
}

func (t *taskRunner) view() lifecycle.Task {
	record := t.alloc.records[t.spec.Name]
	return lifecycle.Task{
		Task: t.spec, State: record.Status.State, Failed: record.Status.Failed, Ran: !record.Status.Started.IsZero(), Begun: record.Begun,
	}
}

// reorder acts on the records as they are now. It needs the lock.
func (r *allocRunner) reorder() {
	if why := r.view().Ending(); why != "" {
		r.cancel(errors.New("Stopping, as " + why))
	}
	view := r.view()
	if view.Stopping && r.stoppedAt.IsZero() {
		r.stoppedAt = time.Now()
	}
	for i, t := range r.tasks {
		switch why := view.MustStop(view.Tasks[i]); {
		case why == "":
		case t.spec.Hook == model.Poststop:
			t.halt(errors.New("Not running, as " + why))
		default:
			t.halt(context.Cause(r.stopping))
		}
	}
	close(r.moved)
	r.moved = make(chan struct{})
}

func (r *allocRunner) reconsider() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reorder()
}

// await returns once holds does, which is called with the lock. It fails only when ctx ends.
func (r *allocRunner) await(ctx context.Context, holds func() bool) error {
	for {
		r.mu.Lock()
		done, moved := holds(), r.moved
		r.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// mayStart needs the lock.
func (t *taskRunner) mayStart() bool { return t.alloc.view().MayStart(t.view()) }

func (t *taskRunner) stillDue() bool {
	t.alloc.mu.Lock()
	defer t.alloc.mu.Unlock()
	return t.mayStart()
}

// revived waits for a task that has ended to be wanted again, which cannot happen once its allocation is stopping.
func (t *taskRunner) revived(ctx context.Context) (again bool) {
	err := t.alloc.await(ctx, func() bool {
		again = t.view().State != model.TaskDead
		return again || t.alloc.stopping.Err() != nil
	})
	return err == nil && again
}

// startOver has the group go through its hooks again, and runs anew the ended tasks that are
// wanted. It needs the lock, and an allocation that is not stopping.
func (r *allocRunner) startOver(reason string, wanted func(*model.Task) bool) {
	for _, t := range r.tasks {
		record := r.records[t.spec.Name]
		record.Begun = false
		if record.Status.State == model.TaskDead && t.spec.Plugin == nil && wanted(t.spec) {
			record.Status.State, record.Status.Finished, record.Status.LastRestart = model.TaskPending, time.Time{}, time.Now()
			record.Status.Restarts++
			record.Status.Events = withEvents(record.Status.Events, event(model.EventRestarting, "%s", reason))
		}
		r.records[t.spec.Name] = record
	}
}

// resume takes up the journal's records. What hooks had set up in memory, in the secrets
// directory or in the network has gone with a reboot, so then they run again.
func (r *allocRunner) resume(boot string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reorder()
	r.rebooted = boot != "" && boot != r.node.self.Home.Boot
	if r.rebooted && r.stopping.Err() == nil {
		r.startOver("Running again, as the node has rebooted", (*model.Task).Once)
	}
}

// acquire waits for the allocation's volumes, and has them verified (G1).
func (t *taskRunner) acquire(waiting context.Context) (volumes.Hold, error) {
	writers := t.alloc.writers(waiting)
	if t.spec.Hook == model.Poststop {
		defer time.AfterFunc(poststopPatience, func() {
			t.halt(fmt.Errorf("Not running, as its volumes were not there within %s", poststopPatience)) //nolint:staticcheck // It is an event's text.
		}).Stop()
	}
	return t.node.volumes.Acquire(waiting, t.alloc.alloc, writers)
}

// foresee returns the user of a task whose turn may not have come. Its artifacts and
// templates must wait for that turn, so the driver is asked without them.
func (t *taskRunner) foresee(ctx context.Context) (driver.User, error) {
	if !t.alloc.group.Hooked() && len(t.spec.Artifacts) == 0 {
		return t.prepare(ctx)
	}
	t.preparing.Lock()
	defer t.preparing.Unlock()
	if t.user != nil {
		return *t.user, nil
	}
	if err := t.makeDirs(); err != nil {
		return driver.User{}, err
	}
	return t.driver.Prepare(ctx, t.describe())
}

// linger lets traffic drain between the withdrawal of a task's services and its signal.
// The group's delay counts from the allocation's stop, so all of its tasks share it.
func (t *taskRunner) linger(alive context.Context) {
	r, delay := t.alloc, t.spec.ShutdownDelay
	r.mu.Lock()
	if !r.stoppedAt.IsZero() {
		delay += max(0, time.Until(r.stoppedAt.Add(time.Duration(r.delay.Load()))))
	}
	r.mu.Unlock()
	rushed := func() bool { return r.rushed.Load() || r.hurried.Load() }
	if delay == 0 || rushed() || t.spec.Hook == model.Poststop || t.record().Repair != nil {
		return
	}
	t.update(nil, event(model.EventShutdownDelay, "Waiting for a shutdown_delay of %s before killing the task", delay.Round(time.Second/10)))
	waiting, cancel := context.WithTimeout(alive, delay)
	defer cancel()
	_ = r.await(waiting, rushed) // Either way the delay is over.
}
