package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/plugins"
	"github.com/berth-project/berth/internal/node/volumes"
	"github.com/berth-project/berth/internal/plan/restart"
)

// mostEvents is how many of a task's events are kept.
const mostEvents = 10

// taskRunner starts, watches and restarts one task.
type taskRunner struct {
	alloc  *allocRunner
	node   *Node
	spec   *model.Task
	driver driver.Driver
	plugin *plugins.Task
	dead   chan struct{}
	// halted ends when it is the task's turn to be killed, and over when it must not start
	// again. Each has the reason as its cause.
	halted, over context.Context
	halt         context.CancelCauseFunc

	// process and hold are set from a start until the process is destroyed.
	process driver.Process
	hold    volumes.Hold
	// watched is the process while it runs, for other goroutines to measure.
	watched atomic.Pointer[driver.Process]
	// recovered is whether an earlier agent started the process.
	recovered bool
	fetchState

	preparing sync.Mutex
	user      *driver.User
	templateState
}

func newTaskRunner(r *allocRunner, spec *model.Task) *taskRunner {
	t := &taskRunner{alloc: r, node: r.node, spec: spec, driver: r.node.config.Drivers[spec.Driver], dead: make(chan struct{})}
	t.halted, t.halt = context.WithCancelCause(context.Background())
	if t.over = r.stopping; spec.Hook == model.Poststop {
		t.over = t.halted
	}
	if spec.Plugin != nil && r.records[spec.Name].Status.State != model.TaskDead {
		t.plugin = r.node.plugins.Add(r.alloc.ID, spec.Name, *spec.Plugin)
	}
	return t
}

func (t *taskRunner) record() journal.Task {
	t.alloc.mu.Lock()
	defer t.alloc.mu.Unlock()
	return t.alloc.records[t.spec.Name]
}

// update changes the task's record, adds any events, and has it reported.
func (t *taskRunner) update(change func(*journal.Task), events ...model.TaskEvent) {
	t.alloc.mu.Lock()
	defer t.alloc.mu.Unlock()
	record := t.alloc.records[t.spec.Name]
	if change != nil {
		change(&record)
	}
	record.Status.Events = withEvents(record.Status.Events, events...)
	t.alloc.records[t.spec.Name] = record
	t.alloc.reorder()
	t.alloc.services.reconsider()
	t.node.changed()
}

func withEvents(earlier []model.TaskEvent, events ...model.TaskEvent) []model.TaskEvent {
	all := slices.Concat(earlier, events)
	return all[max(0, len(all)-mostEvents):]
}

func event(kind model.EventType, format string, args ...any) model.TaskEvent {
	return model.TaskEvent{Type: kind, At: time.Now(), Message: fmt.Sprintf(format, args...)}
}

// presumeRunning holds the task's volumes until recover has found out.
func (t *taskRunner) presumeRunning() {
	t.hold, t.recovered = t.node.volumes.Resume(t.alloc.alloc), true
}

// recover takes up the process that an earlier agent started, if there is one.
func (t *taskRunner) recover(ctx context.Context) error {
	process, err := t.driver.Recover(ctx, t.describe())
	switch {
	case err == nil:
		t.adopt(process, t.hold, true)
	case errors.Is(err, driver.ErrNotStarted):
		t.hold.End()
		if t.record().Status.State == model.TaskRunning {
			t.settle(&model.Exit{Lost: true, At: time.Now()}, nil, time.Time{})
		}
	default:
		return err
	}
	return nil
}

func (t *taskRunner) adopt(process driver.Process, hold volumes.Hold, recovered bool) {
	t.process, t.hold, t.recovered = process, hold, recovered
	if started := process.Started(); !t.record().Status.Started.Equal(started) {
		defer t.killOnLapse()() // The disk may hang for longer than the lease lasts.
		began := event(model.EventStarted, "Task started")
		t.updateDurably(func(r *journal.Task) {
			r.Status.State, r.Status.Started, r.Begun = model.TaskRunning, started, true
			r.Status.Events = withEvents(r.Status.Events, began)
		})
	}
}

// updateDurably has the change in the journal before anybody hears of it. Otherwise the next agent
// would take it back for as long as it cannot ask the driver. If the write fails, the next save repeats it.
func (t *taskRunner) updateDurably(change func(*journal.Task)) {
	t.alloc.saving.Lock()
	defer t.alloc.saving.Unlock()
	next := t.alloc.record()
	own := next.Tasks[t.spec.Name]
	change(&own)
	next.Tasks[t.spec.Name] = own
	_ = t.node.journal.PutAlloc(next)
	t.update(change)
}

// run returns when the task has ended for good, or when ctx ends. An exit is in the
// journal before the driver forgets it, so it is counted exactly once.
func (t *taskRunner) run(ctx context.Context) {
	if t.recovered && t.alloc.persist(ctx, "find a task again", func() error { return t.recover(ctx) }) != nil {
		return
	}
	for ctx.Err() == nil {
		record := t.record()
		switch {
		case t.process != nil && !t.process.Started().Equal(record.Counted):
			t.watch(ctx)
		case t.process != nil:
			if t.alloc.save(ctx) != nil ||
				t.alloc.persist(ctx, "clean up after a task", func() error { return errors.Join(t.process.Destroy(ctx), t.dropSubPaths()) }) != nil {
				return
			}
			t.hold.End()
			t.process = nil
			t.forgetUser()
		case record.Status.State == model.TaskDead:
			if t.finish(ctx); !t.revived(ctx) {
				return
			}
		default:
			t.start(ctx, record.NextStart)
		}
	}
}

func (t *taskRunner) finish(ctx context.Context) {
	if t.plugin != nil {
		t.plugin.Remove()
	}
	t.removeSocketAlias()
	if t.alloc.persist(ctx, "clean up after a task", t.dropSubPaths) == nil && t.alloc.save(ctx) == nil && !closed(t.dead) {
		close(t.dead)
	}
}

// start waits for the task's turn and its volumes, and starts it unless it is stopped first.
func (t *taskRunner) start(ctx context.Context, notBefore time.Time) {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.over, cancel)()
	select {
	case <-time.After(time.Until(notBefore)):
	case <-waiting.Done():
	}
	err := t.launch(ctx, waiting)
	switch {
	case err == nil || ctx.Err() != nil:
	case t.over.Err() != nil:
		t.update(bury(false), event(model.EventKilled, "%v", context.Cause(t.over)))
	default:
		t.settle(nil, err, time.Time{})
		_ = t.alloc.save(ctx) // It fails only when ctx ends.
	}
}

func bury(failed bool) func(*journal.Task) {
	return func(r *journal.Task) {
		r.Status.State, r.Status.Failed, r.Status.Finished = model.TaskDead, failed, time.Now()
	}
}

// settle records how a run ended, or why it did not begin, and what follows. Both go
// into one update, so that no reader sees the one without the other.
func (t *taskRunner) settle(exit *model.Exit, startErr error, started time.Time) {
	ended := event(model.EventDriverFailure, "%s", t.scrub(fmt.Sprint(startErr)))
	if _, ours := errors.AsType[setupError](startErr); ours {
		ended.Type = model.EventSetupFailure
	}
	if _, download := errors.AsType[fetchError](startErr); download {
		ended.Type = model.EventFetchFailure
	}
	if exit != nil {
		ended = event(model.EventTerminated, "%v", exit)
		ended.Exit = exit
	}
	record, now := t.record(), time.Now()
	next := restart.Decide(restart.Input{
		Policy: t.spec.Restart, Window: record.Restarts, Batch: t.spec.Once() || t.alloc.jobType.Finite() && !t.spec.Sidecar,
		Last:      t.spec.Hook == model.Poststop,
		Essential: t.alloc.essential(), Exit: exit, Asked: record.Asked, Now: now,
	})
	events := []model.TaskEvent{ended}
	lapsed := ""
	if exit != nil {
		lapsed = t.hold.Lapsed()
	}
	if lapsed != "" {
		events = append(events, event(model.EventNotice, "The node's lease ran out, so the task was killed and volume %q was unmounted; "+
			"what the task had not synced may be lost", lapsed))
	}
	switch {
	case errors.Is(startErr, driver.ErrForbidden):
		next = restart.Decision{Failed: true}
	case t.over.Err() != nil:
		next, events = restart.Decision{}, append(events, event(model.EventKilled, "Task stopped"))
	case lapsed != "":
		next = restart.Decision{Restart: true, Window: record.Restarts}
		events = append(events, event(model.EventRestarting, "Restarting once the node has its lease again. This uses no restart attempt"))
	case record.Repair != nil:
		next = restart.Decision{Restart: true, Window: record.Restarts, Delay: record.Repair.Delay}
		events = append(events, event(model.EventRestarting, "Restarting in %s on a new mount, as %s. This uses no restart attempt", next.Delay, record.Repair.Reason))
	case next.Restart:
		events = append(events, event(model.EventRestarting, "Restarting in %s. %s", next.Delay.Round(time.Millisecond), next.Reason))
	case next.Failed:
		events = append(events, event(model.EventNotRestarting, "%s", next.Reason))
	}
	if t.plugin != nil {
		t.plugin.Down(fmt.Sprintf("is not running (%s)", ended.Message))
	}
	t.update(func(r *journal.Task) {
		r.Restarts, r.Counted, r.Repair, r.Asked = next.Window, started, nil, nil
		if !next.Restart {
			bury(next.Failed)(r)
			return
		}
		r.Status.State, r.Status.LastRestart, r.NextStart = model.TaskPending, now, now.Add(next.Delay)
		r.Status.Restarts++
	}, events...)
}
