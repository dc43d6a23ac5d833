// Package rawexec is the raw_exec driver, which runs a task without isolation.
package rawexec

import (
	"context"
	"fmt"
	"os"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/account"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/supervisor"
	"github.com/berth-project/berth/internal/model"
)

const disabled = "raw_exec is disabled; set `enabled = true` in the agent's plugin \"raw_exec\" block"

// Config is the agent's plugin "raw_exec" block.
type Config struct {
	Enabled bool
}

// Driver is the raw_exec driver.
type Driver struct{ config Config }

var _ driver.Driver = (*Driver)(nil)

// New returns the driver. It touches nothing.
func New(config Config) *Driver { return &Driver{config: config} }

// Info implements [driver.Driver].
func (d *Driver) Info(context.Context) model.DriverInfo {
	if !d.config.Enabled {
		return model.DriverInfo{Reason: disabled}
	}
	return model.DriverInfo{Healthy: true}
}

// Isolated implements [driver.Driver].
func (*Driver) Isolated() bool { return false }

// Prepare implements [driver.Driver].
func (d *Driver) Prepare(_ context.Context, task *driver.Task) (driver.User, error) {
	user, err := d.admit(task)
	return user.User, err
}

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, task *driver.Task) (driver.Process, error) {
	user, err := d.admit(task)
	if err != nil {
		return nil, err
	}
	order := supervisor.Order[account.Account]{Task: task, Details: user}
	if os.Geteuid() == 0 {
		// Where there are no cgroups, the task runs without limits.
		order.Cgroup, _ = cgroup.For(task)
	}
	return launcher.Start(ctx, order)
}

// Recover implements [driver.Driver]. It works even if the driver has been disabled since.
func (*Driver) Recover(ctx context.Context, task *driver.Task) (driver.Process, error) {
	return supervisor.Recover(ctx, task)
}

func (d *Driver) admit(task *driver.Task) (account.Account, error) {
	if !d.config.Enabled {
		return account.Account{}, fmt.Errorf("%w: %s", driver.ErrForbidden, disabled)
	}
	agent := account.Agent()
	if task.User == "" {
		return agent, nil
	}
	user, err := account.Lookup(task.User)
	if err == nil && agent.UID != 0 && user.User != agent.User {
		err = fmt.Errorf("%w: only an agent that runs as root can run a task as user %q", driver.ErrForbidden, task.User)
	}
	return user, err
}
