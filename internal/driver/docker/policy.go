package docker

import (
	"errors"
	"fmt"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-project/berth/internal/model"
)

// refusal says what rules a task out, beyond what holds for every isolating driver.
func (d *Driver) refusal(config model.TaskConfig) error {
	switch {
	case d.config.Disabled:
		return errors.New(disabled)
	case config.Container == nil || config.Container.Image == "":
		return errors.New("a docker task needs `image`")
	case container.NetworkMode(config.Container.NetworkMode).IsContainer():
		return errors.New("`network_mode` cannot name another container; tasks share a network in a group with `mode = \"bridge\"`")
	}
	if option := reachIntoHost(config); option != "" && !d.config.AllowPrivileged {
		return fmt.Errorf("%s needs `allow_privileged = true` in the driver's plugin block", option)
	}
	for _, mount := range config.Mounts {
		if mount.Named && !d.config.Volumes {
			return fmt.Errorf("mounting Docker's volume %q needs `volumes { enabled = true }` in the driver's plugin block", mount.Source)
		}
	}
	return nil
}

// reachIntoHost names an option with which root in a container could take over the host.
func reachIntoHost(config model.TaskConfig) string {
	switch {
	case config.HostPID:
		return "`pid_mode = \"host\"`"
	case config.HostIPC:
		return "`ipc_mode = \"host\"`"
	case len(config.Container.Devices) > 0:
		return "`devices`"
	default:
		return ""
	}
}
