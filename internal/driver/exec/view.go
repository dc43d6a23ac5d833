package exec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/oci"
)

// view is a task's root in the making: a tmpfs with host directories in it. Where a
// mount point is missing in one of those, an overlay takes it instead of the host.
type view struct {
	root   string
	layers string
	// own holds the IDs of the mounts in which a new file does not reach the host.
	own []uint64
	// toSeal holds the overlays that stand for read-only directories.
	toSeal []int
}

func newView(root, layers string) (*view, error) {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	status, err := statMount(root)
	if err != nil {
		return nil, err
	}
	// mount(8) and its like keep their state here.
	err = os.Mkdir(filepath.Join(root, "run"), 0o755)
	return &view{root: root, layers: layers, own: []uint64{status.Mnt_id}}, err
}

func (v *view) show(entries []entry) error {
	for _, entry := range entries {
		var err error
		if entry.link != "" {
			err = v.link(entry.link, entry.target)
		} else {
			_, err = v.attach(entry.tree, entry.target)
		}
		if err != nil {
			return fmt.Errorf("show %s to the task: %w", entry.target, err)
		}
	}
	return nil
}

// link leaves alone a link that came with its directory.
func (v *view) link(destination, target string) error {
	dir, err := v.mountPoint(filepath.Dir(target), true)
	if err != nil {
		return err
	}
	if err := os.Symlink(destination, filepath.Join(dir, filepath.Base(target))); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// attach returns where the launcher sees the attached tree.
func (v *view) attach(source tree, target string) (string, error) {
	path, err := v.mountPoint(target, source.isDir)
	if err != nil {
		return "", err
	}
	return path, source.attach(path)
}

// finish makes the points for the mounts that land in the view, and seals it.
// libcontainer makes those that lie in other mounts.
func (v *view) finish(mounts []specs.Mount) error {
	var covered []string
	for _, mount := range mounts {
		if slices.ContainsFunc(covered, func(dir string) bool { return oci.Beneath(dir, mount.Destination) }) {
			continue
		}
		isDir := true
		if mount.Type == oci.Bind {
			source, err := statMount(mount.Source)
			if err != nil {
				return err
			}
			isDir = source.Mode&unix.S_IFMT == unix.S_IFDIR
		}
		path, err := v.mountPoint(mount.Destination, isDir)
		if err != nil {
			return fmt.Errorf("make the mount point %s: %w", mount.Destination, err)
		}
		if path != mount.Source {
			covered = append(covered, mount.Destination)
		}
	}
	for _, overlay := range v.toSeal {
		err := unix.MountSetattr(overlay, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err := errors.Join(err, unix.Close(overlay)); err != nil {
			return fmt.Errorf("make the task's view read-only: %w", err)
		}
	}
	return nil
}

// mountPoint makes sure that a path of the task exists, and returns where the
// launcher sees it. Links are followed as the task would follow them.
func (v *view) mountPoint(target string, isDir bool) (string, error) {
	path, err := securejoin.SecureJoin(v.root, target)
	if err != nil {
		return "", err
	}
	existing := path
	status, err := statMount(existing)
	for errors.Is(err, fs.ErrNotExist) {
		existing = filepath.Dir(existing)
		status, err = statMount(existing)
	}
	if err != nil || existing == path {
		return path, err
	}
	if !slices.Contains(v.own, status.Mnt_id) {
		if err := v.overlay(existing, status); err != nil {
			return "", err
		}
	}
	return path, makeMountPoint(path, isDir)
}

// overlay covers a host directory with a writable layer, and moves the mounts beneath it on top.
func (v *view) overlay(dir string, status unix.Statx_t) error {
	submounts, err := openSubmounts(dir, status.Mnt_id)
	if err != nil {
		return err
	}
	var below unix.Statfs_t
	if err := unix.Statfs(dir, &below); err != nil {
		return &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	layer := filepath.Join(v.layers, strconv.Itoa(len(v.own)))
	if err := mountOverlay(dir, layer, status, uintptr(below.Flags)&(unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC)); err != nil {
		return err
	}
	mounted, err := statMount(dir)
	if err != nil {
		return err
	}
	v.own = append(v.own, mounted.Mnt_id)
	if below.Flags&unix.ST_RDONLY != 0 {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return &fs.PathError{Op: "open", Path: dir, Err: err}
		}
		v.toSeal = append(v.toSeal, fd)
	}
	for path, submount := range submounts {
		if err := submount.attach(path); err != nil {
			return err
		}
	}
	return nil
}
