package exec

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// tree is a mount with those beneath it, held so that it can be put somewhere.
type tree struct {
	fd    int
	isDir bool
}

// copyTree gives the copy the propagation and the access that the options of a bind
// ask for. The path must be a real one: a link that has appeared in it is an error.
func copyTree(path string, options []string) (tree, error) {
	source, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return tree{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(source)
	var status unix.Statx_t
	if err := unix.Statx(source, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &status); err != nil {
		return tree{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}

	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	fd, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|whole)
	if err != nil {
		return tree{}, &fs.PathError{Op: "bind", Path: path, Err: err}
	}
	var attr unix.MountAttr
	switch {
	case slices.Contains(options, "rprivate"):
		attr.Propagation = unix.MS_PRIVATE
	case slices.Contains(options, "rslave"):
		attr.Propagation = unix.MS_SLAVE
	}
	if slices.Contains(options, "rro") {
		attr.Attr_set = unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(fd, "", whole, &attr); err != nil {
		return tree{}, errors.Join(fmt.Errorf("make the bind of %s %v: %w", path, options, err), unix.Close(fd))
	}
	return tree{fd: fd, isDir: status.Mode&unix.S_IFMT == unix.S_IFDIR}, nil
}

// attach uses up the tree.
func (t tree) attach(path string) error {
	defer unix.Close(t.fd)
	if err := unix.MoveMount(t.fd, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &fs.PathError{Op: "attach a mount at", Path: path, Err: err}
	}
	return nil
}
