// Package containerd is the containerd-driver. It runs a task's image under the
// containerd of the node, in the namespace "berth".
//
// The engine's shim is the task's parent and keeps its exit status, and a
// [supervisor.Scribe] writes its log. Neither needs the agent or the engine's daemon.
package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/containerd/containerd/v2/defaults"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/model"
)

const (
	pluginBlock = `the agent's plugin "containerd-driver" block`
	disabled    = "containerd-driver is disabled; set `enabled = true` in " + pluginBlock
)

// Config is the agent's plugin "containerd-driver" block.
type Config struct {
	Disabled bool
	// Address is the path of the engine's socket, /run/containerd/containerd.sock by default.
	Address string
	// Runtime is io.containerd.runc.v2 by default.
	Runtime         string
	AllowPrivileged bool
	// AllowCaps is the default set when nil. It may hold "all", and any spelling will do.
	AllowCaps []string
	// Volumes allows binds of host paths outside the task's directory, and the host's devices.
	Volumes bool
}

// Driver is the containerd-driver.
type Driver struct {
	config Config
	engine *engine
	images *images
}

var _ driver.Driver = (*Driver)(nil)

// New returns the driver. It contacts nothing.
func New(config Config) *Driver {
	config.Runtime = cmp.Or(config.Runtime, defaults.DefaultRuntime)
	return &Driver{config: config, engine: newEngine(cmp.Or(config.Address, defaults.DefaultAddress)), images: newImages()}
}

// Info implements [driver.Driver].
func (d *Driver) Info(ctx context.Context) model.DriverInfo {
	switch {
	case d.config.Disabled:
		return model.DriverInfo{Reason: disabled}
	case os.Geteuid() != 0:
		return model.DriverInfo{Reason: "containerd-driver needs an agent that runs as root"}
	}
	if err := d.engine.check(ctx); err != nil {
		return model.DriverInfo{Reason: err.Error()}
	}
	return model.DriverInfo{Healthy: true}
}

// Isolated implements [driver.Driver].
func (*Driver) Isolated() bool { return true }

// Prepare implements [driver.Driver]. It pulls the image if the engine lacks it.
func (d *Driver) Prepare(ctx context.Context, task *driver.Task) (driver.User, error) {
	plan, err := d.plan(ctx, task)
	return plan.grant.Account.User, err
}

// StopSignal implements [driver.StopSignaler].
func (d *Driver) StopSignal(ctx context.Context, task *driver.Task) string {
	plan, _ := d.plan(ctx, task) // Without it, the usual signal must do.
	return plan.image.config.StopSignal
}

// plan is what a task will run, and as whom.
type plan struct {
	image image
	grant oci.Grant
}

func (d *Driver) plan(ctx context.Context, task *driver.Task) (p plan, err error) {
	if p.grant.Capabilities, err = d.admit(task); err != nil {
		return p, err
	}
	conn, err := d.engine.reach(ctx)
	if err != nil {
		return p, err
	}
	if p.image, err = d.images.obtain(ctx, conn, task); err != nil {
		return p, err
	}
	p.grant.Account, err = d.images.account(ctx, conn, p.image, cmp.Or(task.User, p.image.config.User))
	return p, err
}

func (d *Driver) admit(task *driver.Task) (oci.Capabilities, error) {
	container := task.Config.Container
	switch {
	case d.config.Disabled:
		return oci.Capabilities{}, fmt.Errorf("%w: %s", driver.ErrForbidden, disabled)
	case container == nil || container.Image == "":
		return oci.Capabilities{}, errors.New("containerd-driver needs an `image` in the task's config")
	case len(container.Devices) > 0 && !d.config.Volumes && !task.Config.Privileged:
		return oci.Capabilities{}, fmt.Errorf("%w: `devices` needs `volumes { enabled = true }` in %s", driver.ErrForbidden, pluginBlock)
	}
	return oci.Policy{AllowPrivileged: d.config.AllowPrivileged, AllowCaps: d.config.AllowCaps, Volumes: d.config.Volumes}.Admit(task)
}
