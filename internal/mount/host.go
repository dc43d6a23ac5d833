package mount

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// Propagate makes the mounts at and beneath the path shared, as systemd does for all of
// them, so that mounts can pass between the host and a task's bind of it. It adds no mount.
func Propagate(path model.HostPath) error {
	resolved, err := filepath.EvalSymlinks(string(path))
	if err != nil {
		return err
	}
	mounts, err := read("self")
	if err != nil {
		return err
	}
	holder := mounts.holding(resolved)
	for _, m := range mounts {
		if peerGroup(m) != "" || m != holder && (!inside(m.Mountpoint, resolved) || mounts.at(m.Mountpoint) != m) {
			continue
		}
		// A mount beneath the path may go at any time.
		if err := unix.Mount("", m.Mountpoint, "", unix.MS_SHARED, ""); err != nil && m == holder {
			return fmt.Errorf("make %s a shared mount: %w", m.Mountpoint, err)
		}
	}
	return nil
}

// Automounts returns those of the paths that have an autofs mount at or beneath them.
func Automounts(paths []model.HostPath) ([]model.HostPath, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	mounts, err := recent()
	var found []model.HostPath
	for _, path := range paths {
		for _, m := range mounts {
			if m.FSType == "autofs" && inside(m.Mountpoint, string(path)) {
				found = append(found, path)
				break
			}
		}
	}
	return found, err
}

// Tmpfs mounts a small filesystem in memory on the directory, unless it is a mount already.
func Tmpfs(dir model.HostPath, bytes int64, mode uint32) error {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, string(dir), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat); err != nil {
		return fmt.Errorf("look at %s: %w", dir, err)
	}
	switch {
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return fmt.Errorf("%s is not a directory", dir)
	case stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return nil
	}
	options := fmt.Sprintf("size=%d,mode=%o", bytes, mode)
	if err := unix.Mount("tmpfs", string(dir), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, options); err != nil {
		return fmt.Errorf("mount a tmpfs on %s: %w", dir, err)
	}
	return nil
}

// DropTmpfs undoes Tmpfs. It may be repeated.
func DropTmpfs(dir model.HostPath) error {
	err := unix.Unmount(string(dir), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("unmount %s: %w", dir, err)
	}
	return nil
}
