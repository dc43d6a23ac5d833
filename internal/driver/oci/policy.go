// Package oci turns a task into an OCI runtime spec, for every driver that needs one.
package oci

import (
	"fmt"
	"path/filepath"

	"github.com/berth-project/berth/internal/driver"
)

// Policy is what the agent's configuration lets a driver's tasks ask for.
type Policy struct {
	AllowPrivileged bool
	// AllowCaps is the default set when nil. It may hold "all", and any spelling will do.
	AllowCaps []string
	// Volumes allows binds of host paths outside the task's directory.
	Volumes bool
}

// Admit checks a task's config and returns the capabilities that it gets. What the
// policy rules out is a [driver.ErrForbidden] that names the setting.
func (p Policy) Admit(task *driver.Task) (Capabilities, error) {
	if task.Config.Privileged && !p.AllowPrivileged {
		return Capabilities{}, fmt.Errorf(
			"%w: a privileged task needs `allow_privileged = true` in the driver's plugin block", driver.ErrForbidden)
	}
	if (task.Config.HostPID || task.Config.HostIPC) && !p.AllowPrivileged {
		return Capabilities{}, fmt.Errorf(
			"%w: the host's `pid_mode` or `ipc_mode` needs `allow_privileged = true` in the driver's plugin block", driver.ErrForbidden)
	}
	for _, mount := range task.Config.Mounts {
		if !mount.Tmpfs && !p.Volumes && !Beneath(string(task.Dir), hostPath(task, mount.Source)) {
			return Capabilities{}, fmt.Errorf(
				"%w: mounting %s, which is outside the task's directory, needs `volumes { enabled = true }` in the driver's plugin block",
				driver.ErrForbidden, mount.Source)
		}
	}
	return p.capabilities(task.Config)
}

// Beneath reports whether path is dir or lies under it, going by the names alone.
func Beneath(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
