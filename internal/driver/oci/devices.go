package oci

import (
	"fmt"
	"io/fs"
	"path"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
)

// devicesOf returns the task's own device nodes and the rules of its device cgroup.
// The runtime adds /dev/null and its like to both.
func devicesOf(task *driver.Task, owner driver.User) ([]specs.LinuxDevice, []specs.LinuxDeviceCgroup, error) {
	var nodes []specs.LinuxDevice
	rules := []specs.LinuxDeviceCgroup{{Allow: task.Config.Privileged, Access: "rwm"}}
	for _, device := range task.Devices {
		var status unix.Stat_t
		if err := unix.Stat(string(device.Source), &status); err != nil {
			return nil, nil, fmt.Errorf("device %s: %w", device.Source, err)
		}
		if status.Mode&unix.S_IFMT != unix.S_IFBLK {
			return nil, nil, fmt.Errorf("%s is not a block device", device.Source)
		}
		major, minor := int64(unix.Major(status.Rdev)), int64(unix.Minor(status.Rdev))
		mode, access := fs.FileMode(0o660), "rw"
		if device.ReadOnly {
			mode, access = 0o440, "r"
		}
		nodes = append(nodes, specs.LinuxDevice{
			Path: path.Join("/", string(device.Target)), Type: "b", Major: major, Minor: minor,
			FileMode: &mode, UID: new(uint32(owner.UID)), GID: new(uint32(owner.GID)),
		})
		switch {
		case !task.Config.Privileged:
			rules = append(rules, specs.LinuxDeviceCgroup{Allow: true, Type: "b", Major: &major, Minor: &minor, Access: access})
		case device.ReadOnly:
			rules = append(rules, specs.LinuxDeviceCgroup{Allow: false, Type: "b", Major: &major, Minor: &minor, Access: "w"})
		}
	}
	return nodes, rules, nil
}
