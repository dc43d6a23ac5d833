package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
)

// devicesOf returns the task's own device nodes and the rules of its device cgroup.
// The runtime adds /dev/null and its like to both.
func devicesOf(task *driver.Task, grant Grant) ([]specs.LinuxDevice, []specs.LinuxDeviceCgroup, error) {
	var nodes []specs.LinuxDevice
	rules := []specs.LinuxDeviceCgroup{{Allow: task.Config.Privileged, Access: "rwm"}}
	// A plugin that may mount finds its disks only as they are attached, so it may open any.
	if task.HostDev && !task.Config.Privileged && slices.Contains(grant.Capabilities.Bounding, "CAP_SYS_ADMIN") {
		rules = append(rules, specs.LinuxDeviceCgroup{Allow: true, Type: "b", Access: "rwm"}, specs.LinuxDeviceCgroup{Allow: true, Type: "c", Access: "rwm"})
	}
	owner := grant.Account.User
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

// BindDevices turns the spec's block devices into binds of new nodes in dir. A runtime's
// own nodes would fail in a read-only or nodev place, and are skipped for the host's /dev.
// The mounts need another [Arrange].
func BindDevices(spec *specs.Spec, dir string) error {
	for i, device := range spec.Linux.Devices {
		node := filepath.Join(dir, "device"+strconv.Itoa(i))
		err := unix.Mknod(node, unix.S_IFBLK, int(unix.Mkdev(uint32(device.Major), uint32(device.Minor))))
		if err == nil {
			err = errors.Join(os.Chown(node, int(*device.UID), int(*device.GID)), os.Chmod(node, *device.FileMode))
		}
		if err != nil {
			return fmt.Errorf("make device %s: %w", device.Path, err)
		}
		// Asking for a flag makes every runtime remount the bind, which sheds a nodev of dir.
		spec.Mounts = append(spec.Mounts, specs.Mount{
			Type: Bind, Source: node, Destination: device.Path, Options: []string{"bind", "private", "dev", "nosuid"},
		})
	}
	spec.Linux.Devices = nil
	return nil
}
