package local

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mount"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// bindsOf lists the places other than its own at which a device node is mounted.
func bindsOf(device string) ([]*mountinfo.Info, error) {
	var node unix.Stat_t
	if err := unix.Stat(device, &node); err != nil {
		return nil, fmt.Errorf("examine %s: %w", device, err)
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		sameFS := unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == node.Dev
		return !sameFS || filepath.Base(m.Root) != filepath.Base(device) || m.Mountpoint == device, false
	})
	if err != nil {
		return nil, fmt.Errorf("list mounts: %w", err)
	}
	return mounts, nil
}

// mountDevice mounts a file system. Its errors never repeat the flags (CSI, VolumeCapability).
func mountDevice(device, path, fsType string, flags []string) error {
	err := mount.Mount(device, path, fsType, strings.Join(flags, ","))
	if err == nil {
		return nil
	}
	errno := unix.EIO
	errors.As(err, &errno)
	switch {
	case errno == unix.ENODEV:
		return status.Errorf(codes.FailedPrecondition, "this node's kernel does not support %s", fsType)
	case errno == unix.EINVAL && len(flags) > 0:
		return status.Errorf(codes.InvalidArgument, "%s refused a mount flag, or is damaged: the kernel's log (dmesg) says which", fsType)
	}
	return fmt.Errorf("mount %s as %s on %s: %w", device, fsType, path, errno)
}

// bind shows source at target. A read-only mount is so before it appears: a remount
// would leave a gap, and would not reach the copies in other mount namespaces.
func bind(source, target string, readOnly bool) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return fmt.Errorf("bind %s: %w", source, err)
	}
	defer unix.Close(tree)
	if readOnly {
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("bind %s read-only: %w", source, err)
		}
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return fmt.Errorf("bind %s on %s: %w", source, target, err)
	}
	return nil
}

// unmount leaves nothing mounted at path. It is never lazy: success means that the mount is gone.
func unmount(path string) error {
	for {
		switch err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW); {
		case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOENT):
			return nil
		case err != nil:
			return fmt.Errorf("unmount %s: %w", path, err)
		}
	}
}
