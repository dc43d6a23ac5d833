package exec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/oci"
)

// mountOverlay covers dir with an overlay of itself, whose changes go to layer.
func mountOverlay(dir, layer string, like unix.Statx_t, flags uintptr) error {
	upper, work := filepath.Join(layer, "upper"), filepath.Join(layer, "work")
	err := errors.Join(
		os.MkdirAll(work, 0o700),
		unix.Mkdir(upper, uint32(like.Mode&^unix.S_IFMT)),
		os.Chown(upper, int(like.Uid), int(like.Gid)),
	)
	if err != nil {
		return fmt.Errorf("make an overlay's layer: %w", err)
	}
	// Descriptors spare the paths from being escaped.
	var options string
	for option, path := range map[string]string{"lowerdir": dir, "upperdir": upper, "workdir": work} {
		opened, err := os.Open(path)
		if err != nil {
			return err
		}
		defer opened.Close()
		options += fmt.Sprintf("%s=/proc/self/fd/%d,", option, opened.Fd())
	}
	if err := unix.Mount("overlay", dir, "overlay", flags, options+"index=off"); err != nil {
		return fmt.Errorf("a destination that the host lacks needs overlayfs: %w", err)
	}
	return nil
}

// openSubmounts returns the visible children of a mount that lie beneath dir, by path.
func openSubmounts(dir string, parent uint64) (map[string]tree, error) {
	children, err := mountinfo.GetMounts(func(info *mountinfo.Info) (skip, stop bool) {
		return uint64(info.Parent) != parent || !oci.Beneath(dir, info.Mountpoint), false
	})
	if err != nil {
		return nil, fmt.Errorf("list the mounts beneath %s: %w", dir, err)
	}
	submounts := map[string]tree{}
	for _, child := range children {
		if above, err := statMount(filepath.Dir(child.Mountpoint)); err != nil || above.Mnt_id != parent {
			continue
		}
		fd, err := unix.OpenTree(unix.AT_FDCWD, child.Mountpoint, unix.OPEN_TREE_CLOEXEC|unix.AT_NO_AUTOMOUNT)
		if err != nil {
			return nil, &fs.PathError{Op: "open the mount at", Path: child.Mountpoint, Err: err}
		}
		submounts[child.Mountpoint] = tree{fd: fd}
	}
	return submounts, nil
}

// statMount also tells which mount a path is in.
func statMount(path string) (unix.Statx_t, error) {
	var status unix.Statx_t
	const wanted = unix.STATX_MNT_ID | unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_UID | unix.STATX_GID
	if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, wanted, &status); err != nil {
		return status, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return status, nil
}
