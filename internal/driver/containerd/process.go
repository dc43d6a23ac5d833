package containerd

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/client"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/supervisor"
	"github.com/berth-project/berth/internal/model"
)

const (
	// An exit status of signalBase plus a signal's number stands for that signal.
	signalBase = 128
	lastSignal = 64
	// logGrace is how long an ended task's streams may stay open, as when it has
	// passed them to an outsider.
	logGrace = 5 * time.Second
)

// process is the agent's view of one run.
type process struct {
	engine *engine
	taskID string
	dir    runDir
	// run has only a time and the scribe's directory until the start is committed.
	run runRecord

	// waiting is held by the one Wait that follows the run.
	waiting chan struct{}
	exit    atomic.Pointer[model.Exit]
}

func newProcess(engine *engine, task *driver.Task, dir runDir) *process {
	p := &process{engine: engine, taskID: task.ID, dir: dir, waiting: make(chan struct{}, 1)}
	p.run = runRecord{Started: time.Now(), Scribe: supervisor.Scribe{Dir: string(dir)}}
	if exit, err := load[model.Exit](dir.path(exitFile)); err == nil {
		p.exit.Store(&exit)
	}
	return p
}

// committed reports whether the command may have been executed.
func (p *process) committed() bool { return p.run.PID != 0 }

func (p *process) on(conn *client.Client) container {
	return container{conn: conn, id: p.dir.containerID(), taskID: p.taskID}
}

func (p *process) reach(ctx context.Context) (container, error) {
	conn, err := p.engine.reach(ctx)
	return p.on(conn), err
}

func (p *process) PID() int { return p.run.PID }

func (p *process) Started() time.Time { return p.run.Started }

func (p *process) Usage(context.Context) (model.Usage, error) { return p.run.Cgroup.Usage() }

// Wait takes only the engine's word for the end of a run, however long that takes.
func (p *process) Wait(ctx context.Context) (model.Exit, error) {
	select {
	case p.waiting <- struct{}{}:
		defer func() { <-p.waiting }()
	case <-ctx.Done():
		return model.Exit{}, ctx.Err()
	}
	if exit := p.exit.Load(); exit != nil {
		return *exit, nil
	}
	exit, err := p.follow(ctx)
	if err != nil {
		return model.Exit{}, err
	}
	_ = save(p.dir.path(exitFile), exit) // The engine has it too, until Destroy.
	p.exit.Store(&exit)
	return exit, nil
}

func (p *process) follow(ctx context.Context) (model.Exit, error) {
	if !p.committed() {
		err := p.engine.persist(ctx, func(conn *client.Client) error { return p.on(conn).remove(ctx) })
		return p.exitOf(nil), err
	}
	logging, stopLogging := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { p.run.Scribe.Keep(logging) })
	defer keeper.Wait()
	defer stopLogging()

	var ended *tasks.WaitResponse
	err := p.engine.persist(ctx, func(conn *client.Client) (err error) {
		if err := p.finishStart(ctx, p.on(conn)); err != nil {
			return err
		}
		if ended, err = p.on(conn).wait(ctx); err != nil {
			return err
		}
		// The engine reports the main process, and may have lost track of the others.
		return p.run.Cgroup.Kill()
	})
	if err != nil {
		return model.Exit{}, err
	}
	if ended == nil {
		stopLogging()
	}
	defer time.AfterFunc(logGrace, stopLogging).Stop()
	keeper.Wait()
	_ = p.run.Scribe.Stop(ctx) // Destroy tries again, and reports a failure.
	return p.exitOf(ended), ctx.Err()
}

// exitOf reads the engine's status as a shell would, since it tells no signal from a code.
func (p *process) exitOf(ended *tasks.WaitResponse) model.Exit {
	if ended == nil {
		return model.Exit{Lost: true, At: time.Now().UTC()}
	}
	exit := model.Exit{Code: int(ended.ExitStatus), At: ended.ExitedAt.AsTime()}
	if exit.Code == signalBase+int(syscall.SIGKILL) {
		exit.OOMKilled = p.run.Cgroup.SawOOMKill()
		if fatal, err := load[syscall.Signal](p.dir.path(fatalFile)); err == nil {
			exit.Code = signalBase + int(fatal)
		}
	}
	if exit.Code > signalBase && exit.Code <= signalBase+lastSignal {
		exit.Signal = exit.Code - signalBase
	}
	return exit
}

// Signal goes through the engine, which knows the runtime. While the engine is away it
// goes straight to the process, so that a writer can always be stopped.
func (p *process) Signal(signal syscall.Signal) error {
	if signal < 1 || signal > lastSignal {
		return fmt.Errorf("there is no signal %d", signal)
	}
	if !p.committed() || p.exit.Load() != nil {
		return nil
	}
	if supervisor.NeedsKill(p.run.PID, signal) {
		if !p.dir.has(fatalFile) {
			_ = save(p.dir.path(fatalFile), signal) // Without it, the exit names SIGKILL.
		}
		signal = syscall.SIGKILL
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*answerTimeout)
	defer cancel()
	c, err := p.reach(ctx)
	switch {
	case err == nil:
		return c.signal(ctx, signal)
	case len(p.run.Cgroup.Dirs) > 0:
		return p.run.Cgroup.Signal(p.run.PID, signal)
	default:
		return err
	}
}

// Destroy kills a run that has not ended yet.
func (p *process) Destroy(ctx context.Context) error {
	if !p.dir.has(".") {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	c, err := p.reach(ctx)
	if err != nil {
		return err
	}
	if err := c.remove(ctx); err != nil {
		return err
	}
	if err := p.run.Scribe.Stop(ctx); err != nil {
		return err
	}
	if err := p.dir.remove(); err != nil {
		return fmt.Errorf("clear the task's run: %w", err)
	}
	return nil
}
