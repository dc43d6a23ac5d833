package mount

import (
	"context"
	"errors"
	"fmt"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

const (
	// shutDownRequest is FS_IOC_SHUTDOWN.
	shutDownRequest = 0x8004587d
	// withoutFlush is FS_SHUTDOWN_FLAGS_NOLOGFLUSH: neither data nor the log is written first.
	withoutFlush = 2
)

// Unstoppable says why the volume might write even after ShutDown and Unmount, or returns nil.
func (f Footprint) Unstoppable() error {
	mounts, err := read("self")
	if err != nil {
		return err
	}
	for _, m := range mounts.of(f) {
		if _, err := mounts.remedyFor(m, f); err != nil {
			return err
		}
	}
	return nil
}

// Mounted reports whether anything of the volume may be mounted.
func (f Footprint) Mounted() bool {
	mounts, err := read("self")
	return err != nil || len(mounts.of(f)) > 0
}

// ShutDown makes each filesystem that is wholly the volume's drop what it has not
// written, and fail from then on. It leaves any other alone. It may hang with the storage.
func (f Footprint) ShutDown() error {
	mounts, err := read("self")
	errs := []error{err}
	for _, m := range mounts.of(f) {
		if mounts.shutsDown(m, f) {
			errs = append(errs, shutDown(m))
		}
	}
	return errors.Join(errs...)
}

func shutDown(m *mountinfo.Info) error {
	err := onMount(m, func(fd int) error { return unix.IoctlSetPointerInt(fd, shutDownRequest, withoutFlush) })
	// EIO is how XFS says that it is shut down already.
	if err != nil && !errors.Is(err, unix.EIO) {
		return fmt.Errorf("shut down the filesystem at %s: %w", m.Mountpoint, err)
	}
	return nil
}

// onMount acts on the mount's filesystem and on no other. Once the mount has gone,
// its path leads to the host's own.
func onMount(m *mountinfo.Info, act func(fd int) error) error {
	fd, err := unix.Open(m.Mountpoint, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if int(unix.Major(stat.Dev)) != m.Major || int(unix.Minor(stat.Dev)) != m.Minor {
		return errors.New("another filesystem is there")
	}
	return act(fd)
}

// Flush has each filesystem that ShutDown would stop write what it holds. An unmount
// does that too, but only once the mount has gone, and with it the way to stop it.
func (f Footprint) Flush(ctx context.Context) error {
	mounts, err := read("self")
	if err != nil {
		return err
	}
	_, err = touch(ctx, func() (struct{}, error) {
		for _, m := range mounts.of(f) {
			if mounts.shutsDown(m, f) {
				_ = onMount(m, unix.Syncfs) // What has failed to be written is not written later.
			}
		}
		return struct{}{}, nil
	})
	return err
}

// Unpublish unmounts the targets and removes them, so that no task can start on the
// empty directories instead.
func (f Footprint) Unpublish() error {
	errs := []error{Footprint{Targets: f.Targets}.Unmount()}
	for _, target := range f.Targets {
		if errs[0] == nil {
			errs = append(errs, DropSubPaths(target))
		}
		if err := unix.Rmdir(string(target)); err != nil && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, fmt.Errorf("remove %s: %w", target, err))
		}
	}
	return errors.Join(errs...)
}

// Unmount unmounts all of the volume. It never detaches a busy mount, which would only hide it.
func (f Footprint) Unmount() error {
	mounts, err := read("self")
	errs := []error{err}
	for _, m := range mounts.of(f) {
		if err := unix.Unmount(m.Mountpoint, unix.UMOUNT_NOFOLLOW); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, fmt.Errorf("unmount %s: %w", m.Mountpoint, err))
		}
	}
	return errors.Join(errs...)
}

// isShutDown finds what statfs does not. These filesystems refuse to read any attribute then.
func isShutDown(path model.HostPath) bool {
	_, err := unix.Getxattr(string(path), "user.berth", nil)
	return errors.Is(err, unix.EIO)
}
