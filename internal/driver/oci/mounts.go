package oci

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// Bind is the type of a mount that shows a host path.
const Bind = "bind"

// mountsOf returns the kernel's file systems, the node's mounts and the job's. Of
// two with one destination, the later wins.
func mountsOf(task *driver.Task) ([]specs.Mount, error) {
	mounts := kernelMounts(task)
	add := func(mount specs.Mount) {
		mounts = slices.DeleteFunc(mounts, func(m specs.Mount) bool { return m.Destination == mount.Destination })
		mounts = append(mounts, mount)
	}
	for _, mount := range task.Mounts {
		source, err := resolveSource(task, string(mount.Source), mount.Propagation)
		if err != nil {
			return nil, fmt.Errorf("mount at %s: %w", mount.Target, err)
		}
		add(bind(source, string(mount.Target), mount.ReadOnly, mount.Propagation))
	}
	for _, mount := range task.Config.Mounts {
		if mount.Named {
			return nil, fmt.Errorf("mount at %s: only the docker driver has named volumes", mount.Target)
		}
		if mount.Tmpfs {
			add(tmpfs(mount))
			continue
		}
		source, err := resolveSource(task, mount.Source, mount.Propagation)
		if err != nil {
			return nil, fmt.Errorf("mount at %s: %w", mount.Target, err)
		}
		add(bind(source, mount.Target, mount.ReadOnly, mount.Propagation))
	}
	return mounts, nil
}

// Arrange sorts mounts parents first, with the bidirectional ones last. Whatever is
// mounted beneath one of those would appear on the host and stay there, so it is
// refused; the order keeps a symbolic link from getting round that.
func Arrange(mounts []specs.Mount) error {
	var private, shared []specs.Mount
	for _, mount := range mounts {
		if isBidirectional(mount) {
			shared = append(shared, mount)
		} else {
			private = append(private, mount)
		}
	}
	for _, outer := range shared {
		for _, inner := range mounts {
			if inner.Destination != outer.Destination && Beneath(outer.Destination, inner.Destination) {
				return fmt.Errorf("the mount at %s would appear on the host, because it lies beneath the bidirectional mount at %s",
					inner.Destination, outer.Destination)
			}
		}
	}
	slices.SortStableFunc(private, func(a, b specs.Mount) int {
		return cmp.Compare(strings.Count(a.Destination, "/"), strings.Count(b.Destination, "/"))
	})
	copy(mounts, append(private, shared...))
	return nil
}

func isBidirectional(mount specs.Mount) bool { return slices.Contains(mount.Options, "rshared") }

func bind(source, target string, readOnly bool, propagation model.Propagation) specs.Mount {
	options := []string{"rbind"}
	switch propagation {
	case model.Bidirectional:
		options = append(options, "rshared")
	case model.HostToTask:
		options = append(options, "rslave")
	default:
		options = append(options, "rprivate")
	}
	if readOnly {
		options = append(options, "rro")
	}
	return specs.Mount{Type: Bind, Source: source, Destination: path.Join("/", target), Options: options}
}

func tmpfs(mount model.ConfigMount) specs.Mount {
	options := []string{"nosuid", "nodev", fmt.Sprintf("mode=%o", cmp.Or(mount.TmpfsMode, 0o1777))}
	if mount.TmpfsBytes > 0 {
		options = append(options, fmt.Sprint("size=", mount.TmpfsBytes))
	}
	if mount.ReadOnly {
		options = append(options, "ro")
	}
	return fresh("tmpfs", path.Join("/", mount.Target), options...)
}

func kernelMounts(task *driver.Task) []specs.Mount {
	access := "ro"
	if task.Config.Privileged {
		access = "rw"
	}
	mounts := []specs.Mount{
		fresh("proc", "/proc", "nosuid", "noexec", "nodev"),
		fresh("sysfs", "/sys", "nosuid", "noexec", "nodev", access),
		// Language runtimes size themselves by what they find here.
		fresh("cgroup", "/sys/fs/cgroup", "nosuid", "noexec", "nodev", "rprivate", access),
	}
	shm := fresh("tmpfs", "/dev/shm", "nosuid", "nodev", "mode=1777")
	if container := task.Config.Container; container != nil && container.ShmBytes > 0 {
		shm.Options = append(shm.Options, fmt.Sprint("size=", container.ShmBytes))
	}
	if task.Config.HostIPC {
		shm = bind("/dev/shm", "/dev/shm", false, model.Private)
	}
	if task.HostDev || task.Config.Privileged {
		return append(mounts, bind("/dev", "/dev", false, model.HostToTask), shm)
	}
	return append(append(mounts, OwnDev()...), shm)
}

// OwnDev returns the mounts of a /dev that is not the host's.
func OwnDev() []specs.Mount {
	return []specs.Mount{
		fresh("tmpfs", "/dev", "nosuid", "mode=755", "size=64m"),
		fresh("devpts", "/dev/pts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"),
		fresh("mqueue", "/dev/mqueue", "nosuid", "noexec", "nodev"),
	}
}

func fresh(fsType, target string, options ...string) specs.Mount {
	return specs.Mount{Type: fsType, Source: fsType, Destination: target, Options: options}
}
