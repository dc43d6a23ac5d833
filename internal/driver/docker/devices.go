package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/oci"
)

// addDevices gives the task device nodes of its own, as binds (G9). The engine's own
// nodes would belong to the owner of the host's, and are skipped in a privileged task.
// They lie on a tmpfs, because the state directory may be mounted nodev.
func (p *plan) addDevices(at place, linux *specs.Linux) error {
	for _, rule := range linux.Resources.Devices {
		numbers := "*:*"
		if rule.Major != nil {
			numbers = fmt.Sprintf("%d:%d", *rule.Major, *rule.Minor)
		}
		if rule.Allow {
			p.host.DeviceCgroupRules = append(p.host.DeviceCgroupRules, rule.Type+" "+numbers+" "+rule.Access)
		}
	}
	if len(linux.Devices) == 0 {
		return nil
	}
	dir := at.path(devicesDir)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=700"); err != nil {
		return &fs.PathError{Op: "mount a tmpfs at", Path: dir, Err: err}
	}
	nodes := &specs.Spec{Linux: linux}
	if err := oci.BindDevices(nodes, dir); err != nil {
		return err
	}
	for _, node := range nodes.Mounts {
		p.mount(bindOf(node))
	}
	return nil
}

// removeDevices may be repeated.
func (p place) removeDevices() error {
	dir := p.path(devicesDir)
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := unix.Unmount(dir, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil && !errors.Is(err, unix.EINVAL) {
		return &fs.PathError{Op: "unmount", Path: dir, Err: err}
	}
	return p.remove(devicesDir)
}
