package docker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-project/berth/internal/model"
)

const (
	needsPrivilege = "needs `allow_privileged = true` in the driver's plugin block"
	needsVolumes   = "needs `volumes { enabled = true }` in the driver's plugin block"
)

// loosens reports whether a security option could take a restriction away.
func loosens(option string) bool { return !strings.HasPrefix(option, "no-new-privileges") }

// refusal says what rules a task out, beyond what holds for every isolating driver.
func (d *Driver) refusal(config model.TaskConfig) error {
	switch {
	case d.config.Disabled:
		return errors.New(disabled)
	case config.Container == nil || config.Container.Image == "":
		return errors.New("a docker task needs `image`")
	case container.NetworkMode(config.Container.NetworkMode).IsContainer():
		return errors.New("`network_mode` cannot name another container; tasks share a network in a group with `mode = \"bridge\"`")
	case config.Container.Runtime != "" && config.Container.Runtime != "runc" && !d.config.AllowPrivileged:
		return errors.New("`runtime` " + needsPrivilege)
	case slices.ContainsFunc(config.Container.SecurityOptions, loosens) && !d.config.AllowPrivileged:
		return errors.New("`security_opt` " + needsPrivilege)
	case (config.Container.HostUTS || config.Container.HostUsers || config.Container.HostCgroups) && !d.config.AllowPrivileged:
		return errors.New("the host's `uts_mode`, `userns_mode` or `cgroupns` " + needsPrivilege)
	case len(config.Container.Devices) > 0 && !d.config.Volumes && !config.Privileged:
		return errors.New("`devices` " + needsVolumes)
	}
	for _, mount := range config.Mounts {
		if mount.Named && !d.config.Volumes {
			return fmt.Errorf("mounting Docker's volume %q %s", mount.Source, needsVolumes)
		}
	}
	return nil
}
