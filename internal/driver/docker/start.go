package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/account"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/driver/supervisor"
)

// recoverTimeout is how long Recover spends on a start that was cut short.
const recoverTimeout = 5 * time.Second

// Start implements [driver.Driver]. If the engine goes away in the middle, the container
// may be running, so the result is a process, which ends as lost if it was not.
func (d *Driver) Start(ctx context.Context, task *driver.Task) (driver.Process, error) {
	capabilities, err := d.admit(task)
	if err != nil {
		return nil, err
	}
	api, err := d.engine.connect(ctx)
	if err != nil {
		return nil, err
	}
	at := placeOf(task)
	if err := at.clearPrevious(ctx, api); err != nil {
		return nil, err
	}
	image, err := d.image(ctx, api, task, false)
	if err != nil {
		return nil, err
	}
	user, err := d.users.resolve(ctx, api, task, image)
	if err != nil {
		return nil, err
	}

	run := record{Image: image.id, Started: time.Now().Round(0).UTC()}
	if !task.Logs.Disabled {
		run.Relay = &supervisor.Relay{StateDir: task.StateDir, LogDir: task.LogDir, Task: task.Name, Logs: task.Logs}
	}
	if err := at.save(run); err != nil {
		return nil, errors.Join(err, at.forget())
	}
	plan, err := d.describe(ctx, api, task, oci.Grant{Account: account.Account{User: user}, Capabilities: capabilities})
	if err != nil {
		return nil, errors.Join(err, at.forget())
	}
	if err := at.launch(ctx, api, plan, &run); err != nil {
		return d.abandon(ctx, api, at, run, err)
	}
	return d.adopt(at, run), nil
}

// clearPrevious removes a run that has ended without being destroyed.
func (p place) clearPrevious(ctx context.Context, api *api) error {
	previous, err := p.load()
	if errors.Is(err, driver.ErrNotStarted) {
		return nil
	} else if err != nil {
		return err
	}
	if occupant, err := p.slot.inspect(ctx, api); err == nil && occupant.State.Running {
		return fmt.Errorf("the task is already running in container %s", p.slot)
	} else if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("look for the previous run: %w", err)
	}
	if err := p.discard(ctx, api, previous); err != nil {
		return fmt.Errorf("clear the previous run: %w", err)
	}
	return p.forget()
}

// launch creates and starts the container, and keeps the record abreast.
func (p place) launch(ctx context.Context, api *api, plan *plan, run *record) (err error) {
	if run.ID, err = p.slot.create(ctx, api, plan); err != nil {
		return fmt.Errorf("create the container: %w", err)
	}
	if err := p.save(*run); err != nil {
		return err
	}
	if err := startRelayed(ctx, api, *run); err != nil {
		return err
	}
	reply, err := api.ContainerInspect(ctx, run.ID, client.ContainerInspectOptions{})
	if err != nil {
		return fmt.Errorf("inspect the container: %w", err)
	}
	run.Launched, run.PID = true, reply.Container.State.Pid
	// The task's output may have filled the disk by now. Recover then asks the engine.
	_ = p.save(*run)
	return nil
}

// startRelayed starts the relay last, since it would wait for ever on a container that
// was never started. Until then, the engine holds the output back.
func startRelayed(ctx context.Context, api *api, run record) error {
	if run.Relay == nil {
		return api.start(ctx, run.ID)
	}
	output, err := api.attach(ctx, run.ID)
	if err != nil {
		return fmt.Errorf("attach to the container: %w", err)
	}
	defer output.Close()
	if err := api.start(ctx, run.ID); err != nil {
		return err
	}
	return run.Relay.Start(output)
}

func (a *api) start(ctx context.Context, id string) error {
	if _, err := a.ContainerStart(ctx, id, client.ContainerStartOptions{}); err != nil {
		return fmt.Errorf("start the container: %w", err)
	}
	return nil
}

// abandon undoes a launch that has failed.
func (d *Driver) abandon(ctx context.Context, api *api, at place, run record, cause error) (driver.Process, error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	switch err := at.discard(ctx, api, run); {
	case err == nil:
		return nil, errors.Join(cause, at.forget())
	case run.ID == "":
		// Nothing can be running. The record stays for the next Start or Recover.
		return nil, errors.Join(cause, at.removeDevices())
	default:
		return d.adopt(at, run), nil
	}
}

// Recover implements [driver.Driver]. It works even if the driver has been disabled
// since. While the engine is away, every recorded run counts as running.
func (d *Driver) Recover(ctx context.Context, task *driver.Task) (driver.Process, error) {
	ctx, cancel := context.WithTimeout(ctx, recoverTimeout)
	defer cancel()
	at := placeOf(task)
	d.clearProbe(ctx, at)
	run, err := at.load()
	if errors.Is(err, driver.ErrNotStarted) {
		return nil, cmp.Or(at.remove(draftFile), err)
	} else if err != nil {
		return nil, err
	}
	if run.Launched {
		return d.adopt(at, run), nil
	}
	if api, err := d.engine.connect(ctx); err == nil {
		state, err := at.settle(ctx, api, run)
		switch {
		case err != nil:
		case state != nil:
			run.PID = state.Pid
		default:
			if err := at.forget(); err != nil {
				return nil, fmt.Errorf("clear a half-made start: %w", err)
			}
			return nil, driver.ErrNotStarted
		}
	}
	return d.adopt(at, run), nil
}

// settle returns the state of a container that has been started. Otherwise it returns
// nil, having made sure that a request which is still under way cannot start one.
func (p place) settle(ctx context.Context, api *api, run record) (*container.State, error) {
	if run.ID != "" {
		reply, err := api.ContainerInspect(ctx, run.ID, client.ContainerInspectOptions{})
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, err
		}
		if err == nil && reply.Container.State.Status != container.StateCreated {
			return reply.Container.State, nil
		}
	}
	return nil, p.discard(ctx, api, run)
}
