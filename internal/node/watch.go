package node

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/node/plugins"
)

// stalePatience is how long a task gets to end if it was replaced while its node was down.
const stalePatience = 2 * time.Second

// killOnLapse doubles the watchdog, since the driver also knows a task that has no cgroup.
func (t *taskRunner) killOnLapse() (stop func()) {
	process := t.process
	return t.hold.AfterLapse(func() { _ = process.Signal(syscall.SIGKILL) })
}

// watch follows the process until it ends, and settles its exit. If ctx ends first,
// the process is left to run.
func (t *taskRunner) watch(ctx context.Context) {
	t.watched.Store(new(t.process))
	defer t.watched.Store(nil)
	t.alloc.services.reconsider()
	alive, end := context.WithCancel(ctx)
	doomed, doom := context.WithCancelCause(alive)
	defer doom(nil)
	defer context.AfterFunc(t.halted, func() { doom(context.Cause(t.halted)) })()
	process := t.process
	defer t.killOnLapse()()

	var watchers sync.WaitGroup
	watchers.Go(func() { _ = t.alloc.save(ctx) }) // Until that has succeeded, the driver's record tells the next agent.
	watchers.Go(func() { t.watchRestarts(doomed, doom) })
	watchers.Go(func() { t.followTemplates(doomed, process) })
	if t.plugin != nil {
		watchers.Go(func() { t.watchPlugin(doomed, doom) })
	}
	if len(t.alloc.alloc.Claims) > 0 {
		watchers.Go(func() { t.watchMounts(doomed, process.PID(), doom) })
	}
	watchers.Go(func() {
		if <-doomed.Done(); alive.Err() == nil {
			t.kill(alive, context.Cause(doomed))
		}
	})
	exit, err := t.process.Wait(ctx)
	end()
	watchers.Wait()
	if err == nil {
		t.excuse(ctx, exit)
		t.settle(&exit, nil, t.process.Started())
	}
}

// watchPlugin keeps the plugin's health up to date, and dooms a process that is not
// healthy in time. One that worked under an earlier agent may serve mounts, and is spared.
func (t *taskRunner) watchPlugin(ctx context.Context, doom context.CancelCauseFunc) {
	dirs, spec := t.node.config.Dir, t.spec.Plugin
	process := plugins.Process{
		PID:      t.process.PID(),
		Socket:   layout.Join(dirs.SocketDir(t.alloc.alloc.ID, t.spec.Name), layout.SocketName),
		Dir:      dirs.Plugin(spec.ID),
		Patience: spec.HealthTimeout,
		Proven:   t.recovered && t.record().Proven,
		Healthy: func() {
			if !t.record().Proven {
				t.update(func(r *journal.Task) { r.Proven = true })
				_ = t.alloc.save(ctx) // The next save has it too.
			}
		},
	}
	if why := t.plugin.Watch(ctx, process); why != nil {
		doom(why.Fix("It had %s, its health_timeout.", spec.HealthTimeout))
	}
}

// kill asks the process to end, and makes it after the task's kill timeout.
func (t *taskRunner) kill(alive context.Context, reason error) {
	t.update(nil, event(model.EventKilling, "%v", reason))
	t.withdrawServices(alive)
	// Another task's end may be the reason. With that in the journal, no crash makes this exit a failure.
	if len(t.alloc.tasks) > 1 && !t.alloc.hurried.Load() {
		_ = t.alloc.trySave() // A journal that cannot be written must not keep the task alive.
	}
	t.linger(alive)
	defer t.alloc.troubled("", nil)
	signal, patience := t.killSignal(), t.spec.KillTimeout
	if t.alloc.hurried.Load() {
		patience = min(patience, stalePatience)
	}
	for {
		t.alloc.troubled("stop a task", t.process.Signal(signal))
		select {
		case <-time.After(patience):
			signal, patience = syscall.SIGKILL, troublePause
		case <-alive.Done():
			return
		}
	}
}

// killSignal is the job's, or else the image's, or else the usual one of the driver.
func (t *taskRunner) killSignal() syscall.Signal {
	name := strings.ToUpper(cmp.Or(t.spec.KillSignal, t.record().StopSignal))
	number, _ := strconv.Atoi(name) // An image may give a number, or a name without "SIG".
	usual := syscall.SIGINT
	if t.spec.Config.Container != nil {
		usual = syscall.SIGTERM
	}
	return cmp.Or(syscall.Signal(number), unix.SignalNum(name), unix.SignalNum("SIG"+name), usual)
}
