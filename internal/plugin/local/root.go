package local

import (
	"errors"
	"fmt"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
)

// openRoot opens a directory of the volume's file system, through a writable mount if
// there is one. It returns nil unless the volume is mounted.
func openRoot(v volume) (*os.File, error) {
	l, err := findLoop(v.image)
	if l == nil {
		return nil, err
	}
	defer l.Close()
	if l.pinned() || !l.mounted() {
		return nil, nil
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Source != l.Name(), false })
	if err != nil {
		return nil, fmt.Errorf("list mounts: %w", err)
	}
	for _, readOnly := range []bool{false, true} {
		for _, m := range mounts {
			if mountpoint.ReadOnly(m) != readOnly {
				continue
			}
			if root := openMount(m); root != nil {
				return root, nil
			}
		}
	}
	root, err := openElsewhere(l, 0)
	if errors.Is(err, unix.EBUSY) {
		root, err = openElsewhere(l, unix.MOUNT_ATTR_RDONLY)
	}
	if err != nil {
		return nil, fmt.Errorf("reach volume %s, which is mounted in another mount namespace: %w", v.id, err)
	}
	return root, nil
}

// openMount returns nil unless the path still leads to that very mount. Anything else
// there could be the host's own file system.
func openMount(m *mountinfo.Info) *os.File {
	root, err := os.OpenFile(m.Mountpoint, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	var info unix.Statx_t
	if err := unix.Statx(int(root.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &info); err != nil || info.Mnt_id != uint64(m.ID) {
		root.Close()
		return nil
	}
	return root
}

// openElsewhere mounts a device that is mounted already, at no path. The kernel gives
// the same file system again, if both mounts are writable or neither is.
func openElsewhere(l *loop, attributes int) (*os.File, error) {
	f, _, err := identify(l)
	if err != nil {
		return nil, err
	}
	config, err := unix.Fsopen(f.name, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	err = unix.FsconfigSetString(config, "source", l.Name())
	if err == nil && attributes&unix.MOUNT_ATTR_RDONLY != 0 {
		err = unix.FsconfigSetFlag(config, "ro")
	}
	if err == nil {
		err = unix.FsconfigCreate(config)
	}
	if err != nil {
		return nil, err
	}
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes)
	if err != nil {
		return nil, err
	}
	defer unix.Close(mount)
	root, err := unix.Openat(mount, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(root), l.Name()), nil
}
