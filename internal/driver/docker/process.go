package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/supervisor"
	"github.com/berth-project/berth/internal/model"
)

const (
	// signalTimeout is how long Signal waits for the engine.
	signalTimeout = 5 * time.Second
	// lastSignal is SIGRTMAX.
	lastSignal = 64
)

// process is the agent's view of one container.
type process struct {
	engine *engine
	at     place
	run    record
	pid    atomic.Int64
	sawOOM atomic.Bool

	// running is ended by watch, after it has set exit.
	running context.Context
	exit    model.Exit

	destroying sync.Mutex
	destroyed  bool
}

func (d *Driver) adopt(at place, run record) *process {
	running, end := context.WithCancel(context.Background())
	p := &process{engine: d.engine, at: at, run: run, running: running}
	p.pid.Store(int64(run.PID))
	go func() {
		defer end()
		p.exit = p.watch(running)
	}()
	return p
}

// PID is zero for a container that ended before it could be asked for.
func (p *process) PID() int { return int(p.pid.Load()) }

func (p *process) Started() time.Time { return p.run.Started }

func (p *process) Wait(ctx context.Context) (model.Exit, error) {
	select {
	case <-p.running.Done():
		return p.exit, nil
	case <-ctx.Done():
		return model.Exit{}, ctx.Err()
	}
}

// Signal reports an engine that is away, and sends the signal when it is back.
func (p *process) Signal(signal syscall.Signal) error {
	if signal < 1 || signal > lastSignal {
		return fmt.Errorf("there is no signal %d", signal)
	}
	if p.run.ID == "" {
		return nil
	}
	err := p.send(signal)
	if err == nil || p.running.Err() != nil {
		return nil //nolint:nilerr // Signalling a task that has ended does nothing.
	}
	go func() {
		for pause(p.running) {
			if p.send(signal) == nil {
				return
			}
		}
	}()
	return fmt.Errorf("signal the task: %w", err)
}

func (p *process) send(signal syscall.Signal) error {
	ctx, cancel := context.WithTimeout(p.running, signalTimeout)
	defer cancel()
	api, err := p.engine.connect(ctx)
	if err != nil {
		return err
	}
	if signal != unix.SIGKILL && supervisor.NeedsKill(p.PID(), signal) {
		// Without the note, the exit is merely put down to SIGKILL.
		_ = os.WriteFile(p.at.path(fatalFile), []byte{byte(signal)}, 0o600)
		signal = unix.SIGKILL
	}
	_, err = api.ContainerKill(ctx, p.run.ID, client.ContainerKillOptions{Signal: strconv.Itoa(int(signal))})
	if errdefs.IsConflict(err) || errdefs.IsNotFound(err) {
		return nil // It is not running.
	}
	return err
}

// Usage reads the container's cgroup, and so needs no engine.
func (p *process) Usage(context.Context) (model.Usage, error) {
	group, err := p.cgroup()
	if err != nil {
		return model.Usage{}, err
	}
	return group.Usage()
}

func (p *process) cgroup() (cgroup.Group, error) {
	group, err := cgroup.Of(p.PID())
	if err != nil {
		return group, err
	}
	// Engines name the cgroup after the container, and the PID may be another's by now.
	if p.run.ID == "" || !strings.Contains(group.Path, p.run.ID) {
		return group, errors.New("the task's process is gone")
	}
	return group, nil
}

// Destroy kills a run that has not ended yet.
func (p *process) Destroy(ctx context.Context) error {
	p.destroying.Lock()
	defer p.destroying.Unlock()
	if p.destroyed {
		return nil
	}
	api, err := p.engine.connect(ctx)
	if err != nil {
		return err
	}
	if err := p.Signal(unix.SIGKILL); err != nil {
		return err
	}
	if _, err := p.Wait(ctx); err != nil {
		return fmt.Errorf("wait for the task to end: %w", err)
	}
	// A run without an ID has ended only when its slot was empty.
	if p.run.ID != "" {
		if err := api.remove(ctx, p.run.ID); err != nil {
			return err
		}
	}
	switch recorded, err := p.at.load(); {
	case errors.Is(err, driver.ErrNotStarted):
	case err != nil:
		return err
	case recorded.ID == p.run.ID: // Otherwise the files are a later run's.
		if err := p.at.forget(); err != nil {
			return fmt.Errorf("clear the task's run: %w", err)
		}
	}
	p.destroyed = true
	return nil
}
