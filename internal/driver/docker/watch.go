package docker

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// signalBase is what a signal's number is added to in an exit code.
const signalBase = 128

// watch lasts as long as the run. Only the engine's word ends it, never its silence.
func (p *process) watch(ctx context.Context) model.Exit {
	for {
		if exit, err := p.follow(ctx); err == nil {
			return exit
		}
		pause(ctx)
	}
}

// follow fails when the engine goes away.
func (p *process) follow(ctx context.Context) (model.Exit, error) {
	api, err := p.engine.connect(ctx)
	if err != nil {
		return model.Exit{}, err
	}
	for {
		state, err := p.at.settle(ctx, api, p.run)
		switch {
		case err != nil:
			return model.Exit{}, err
		case state == nil:
			return model.Exit{Lost: true, At: time.Now()}, nil
		case !state.Running:
			exit := p.exitOf(state)
			return exit, p.finishLog(ctx, api, exit.At)
		}
		p.pid.Store(int64(state.Pid))
		if err := p.awaitEnd(ctx, api); err != nil {
			return model.Exit{}, err
		}
	}
}

// awaitEnd keeps a relay going while it waits.
func (p *process) awaitEnd(ctx context.Context, api *api) error {
	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer cancel()
	watchers.Go(func() { p.keepRelaying(ctx, api) })
	watchers.Go(func() { p.witness(ctx) })
	wait := api.ContainerWait(ctx, p.run.ID, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case <-wait.Result:
		return nil
	case err := <-wait.Error:
		return err
	}
}

// keepRelaying replaces each relay that ends before its container does.
func (p *process) keepRelaying(ctx context.Context, api *api) {
	for again := p.run.Relay != nil; again; again = pause(ctx) {
		_ = p.replaceRelay(ctx, api) // It is tried again.
	}
}

func (p *process) replaceRelay(ctx context.Context, api *api) error {
	copied, err := p.run.Relay.Await(ctx)
	if err != nil {
		return err
	}
	reply, err := api.ContainerInspect(ctx, p.run.ID, client.ContainerInspectOptions{})
	if err != nil || !reply.Container.State.Running {
		return err
	}
	output, err := api.replay(ctx, p.run.ID, copied)
	if errors.Is(err, errRefused) {
		// The task's `logging` keeps nothing to read back.
		output, err = api.attach(ctx, p.run.ID)
	}
	if err != nil {
		return err
	}
	defer output.Close()
	return p.run.Relay.Start(output)
}

// finishLog returns once the output of an ended container is in the log. A relay that
// ended before its container has missed some. It fails only when the engine goes away:
// a log that cannot be completed must not hold up the task's exit for ever.
func (p *process) finishLog(ctx context.Context, api *api, ended time.Time) error {
	if p.run.Relay == nil {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if copied, err := p.run.Relay.Await(bounded); err == nil && copied.Before(ended) {
		output, err := api.replay(bounded, p.run.ID, copied)
		if err != nil {
			_, away := p.engine.connect(ctx)
			return away
		}
		defer output.Close()
		if p.run.Relay.Start(output) == nil {
			_, _ = p.run.Relay.Await(bounded)
		}
	}
	return nil
}

// exitOf takes a code above 128 for a signal's, as the engine does not tell them apart.
func (p *process) exitOf(state *container.State) model.Exit {
	exit := model.Exit{Code: state.ExitCode}
	var err error
	if exit.At, err = time.Parse(time.RFC3339Nano, state.FinishedAt); err != nil || exit.At.Before(p.run.Started) {
		exit.At = time.Now()
	}
	if exit.Code == signalBase+int(unix.SIGKILL) {
		// The engine also raises its flag for a child that the main process outlived.
		exit.OOMKilled = state.OOMKilled || p.sawOOM.Load()
		if fatal, err := os.ReadFile(p.at.path(fatalFile)); err == nil && len(fatal) == 1 {
			exit.Code = signalBase + int(fatal[0])
		}
	}
	if exit.Code > signalBase && exit.Code <= signalBase+lastSignal {
		exit.Signal = exit.Code - signalBase
	}
	return exit
}
