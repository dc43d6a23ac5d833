// Package docker is the docker driver. It runs tasks on the node's Docker engine.
//
// The engine supervises a container, and keeps its exit status until the container is
// removed. A record in the task's state directory is written before the engine is asked
// for anything, so [Driver.Recover] knows without the engine whether a container may exist.
//
// Output is attached before the start, and copied to the log by a [supervisor.Relay],
// which does not depend on the agent. When the engine or the relay has been away, what
// was missed is fetched from the engine's own log.
package docker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/moby/moby/client"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/model"
)

const (
	disabled = "docker is disabled; set `enabled = true` in the agent's plugin \"docker\" block"
	// infoTimeout is how long the engine may take to answer and still count as healthy.
	infoTimeout = 2 * time.Second
)

// Config is the agent's plugin "docker" block.
type Config struct {
	Disabled bool
	// Endpoint is a unix:// address. When empty, it is DOCKER_HOST or the engine's default.
	Endpoint string
	// AllowPrivileged also allows the host's PID and IPC namespaces.
	AllowPrivileged bool
	// AllowCaps is the default set when nil. It may hold "all", and any spelling will do.
	AllowCaps []string
	// Volumes allows binds of host paths outside the task's directory, the host's devices,
	// and Docker's named volumes.
	Volumes bool
	// AuthConfig is the path of a Docker config.json, for tasks without a login of their own.
	AuthConfig string
	// CoreMHz is what one of the node's processors counts for. A task with
	// cpu_hard_limit gets its share of that, or of 2000 MHz when this is zero.
	CoreMHz int
}

// Driver is the docker driver.
type Driver struct {
	config Config
	engine *engine
	pulls  pulls
	users  users
	// importing keeps two groups from each making the empty image.
	importing sync.Mutex
}

var (
	_ driver.Driver         = (*Driver)(nil)
	_ driver.NamespaceMaker = (*Driver)(nil)
)

// New returns the driver. It contacts nothing.
func New(config Config) *Driver {
	endpoint := cmp.Or(config.Endpoint, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
	return &Driver{config: config, engine: newEngine(endpoint)}
}

// Info implements [driver.Driver].
func (d *Driver) Info(ctx context.Context) model.DriverInfo {
	if d.config.Disabled {
		return model.DriverInfo{Reason: disabled}
	}
	ctx, cancel := context.WithTimeout(ctx, infoTimeout)
	defer cancel()
	if _, err := d.engine.connect(ctx); err != nil {
		return model.DriverInfo{Reason: err.Error()}
	}
	return model.DriverInfo{Healthy: true, Privileged: d.config.AllowPrivileged, Volumes: d.config.Volumes}
}

// Isolated implements [driver.Driver].
func (*Driver) Isolated() bool { return true }

// Prepare implements [driver.Driver]. It also loads or pulls the task's image.
func (d *Driver) Prepare(ctx context.Context, task *driver.Task) (driver.User, error) {
	if _, err := d.admit(task); err != nil {
		return driver.User{}, err
	}
	api, err := d.engine.connect(ctx)
	if err != nil {
		return driver.User{}, err
	}
	options := task.Config.Container
	image, err := d.image(ctx, api, task, options.ForcePull || options.Load != "")
	if err != nil {
		return driver.User{}, err
	}
	return d.users.resolve(ctx, api, task, image)
}

// StopSignal implements [driver.StopSignaler].
func (d *Driver) StopSignal(ctx context.Context, task *driver.Task) string {
	api, err := d.engine.connect(ctx)
	if err != nil {
		return ""
	}
	image, _ := d.image(ctx, api, task, false) // Without it, the usual signal must do.
	return image.stopSignal
}

// admit checks a task against the node's configuration, and returns its capabilities.
func (d *Driver) admit(task *driver.Task) (oci.Capabilities, error) {
	if err := d.refusal(task.Config); err != nil {
		return oci.Capabilities{}, fmt.Errorf("%w: %w", driver.ErrForbidden, err)
	}
	return oci.Policy{AllowPrivileged: d.config.AllowPrivileged, AllowCaps: d.config.AllowCaps, Volumes: d.config.Volumes}.Admit(task)
}
