// Package exec is the exec driver. It runs a task with runc's libcontainer, in a
// read-only view of the host's system directories.
package exec

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/account"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/driver/supervisor"
	"github.com/berth-project/berth/internal/model"
)

const disabled = "exec is disabled; set `enabled = true` in the agent's plugin \"exec\" block"

// Config is the agent's plugin "exec" block, and its chroot_env.
type Config struct {
	Disabled        bool
	AllowPrivileged bool
	// AllowCaps is the default set when nil. It may hold "all", and any spelling will do.
	AllowCaps []string
	// Volumes allows binds of host paths outside the task's directory.
	Volumes bool
	// ChrootEnv maps host paths to the places where tasks see them, read-only. When
	// nil, tasks see the system directories. Paths that the host lacks are left out.
	ChrootEnv map[string]string
	// Secret lists the agent's files and directories. Only a privileged task sees what is in them.
	Secret []string
}

// Driver is the exec driver.
type Driver struct{ config Config }

var _ driver.Driver = (*Driver)(nil)

// New returns the driver. It touches nothing.
func New(config Config) *Driver { return &Driver{config: config} }

// Info implements [driver.Driver].
func (d *Driver) Info(context.Context) model.DriverInfo {
	switch {
	case d.config.Disabled:
		return model.DriverInfo{Reason: disabled}
	case os.Geteuid() != 0:
		return model.DriverInfo{Reason: "exec needs an agent that runs as root"}
	case errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS):
		return model.DriverInfo{Reason: "exec needs Linux 5.12 or later"}
	}
	if err := cgroup.Usable(); err != nil {
		return model.DriverInfo{Reason: "exec needs cgroups: " + err.Error()}
	}
	return model.DriverInfo{Healthy: true}
}

// Isolated implements [driver.Driver].
func (*Driver) Isolated() bool { return true }

// Prepare implements [driver.Driver].
func (d *Driver) Prepare(_ context.Context, task *driver.Task) (driver.User, error) {
	grant, err := d.admit(task)
	return grant.Account.User, err
}

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, task *driver.Task) (driver.Process, error) {
	grant, err := d.admit(task)
	if err != nil {
		return nil, err
	}
	group, err := cgroup.For(task)
	if err != nil {
		return nil, err
	}
	cgroup.ExpectMove()
	return launcher.Start(ctx, supervisor.Order[details]{
		Task: task, Cgroup: group, Details: details{Grant: grant, ChrootEnv: d.config.ChrootEnv, Masked: d.config.masked()},
	})
}

// Recover implements [driver.Driver]. It works even if the driver has been disabled since.
func (*Driver) Recover(ctx context.Context, task *driver.Task) (driver.Process, error) {
	return supervisor.Recover(ctx, task)
}

func (d *Driver) admit(task *driver.Task) (grant oci.Grant, err error) {
	if d.config.Disabled {
		return grant, fmt.Errorf("%w: %s", driver.ErrForbidden, disabled)
	}
	policy := oci.Policy{AllowPrivileged: d.config.AllowPrivileged, AllowCaps: d.config.AllowCaps, Volumes: d.config.Volumes}
	if grant.Capabilities, err = policy.Admit(task); err != nil {
		return grant, err
	}
	switch {
	case task.User != "":
		grant.Account, err = account.Lookup(task.User)
	case task.Config.Privileged:
		grant.Account = account.Root()
	default:
		grant.Account = account.Nobody()
	}
	return grant, err
}
