package local

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
)

// stageBlock gives the image a pinned loop device. The kernel is the only record of
// it, so whatever a crash leaves is found again.
func stageBlock(v volume) error {
	l, err := ensureLoop(v.image, 0)
	if err != nil {
		return err
	}
	defer l.Close()
	if !l.pinned() && l.mounted() {
		return status.Errorf(codes.FailedPrecondition, "volume %s is in use as a file system", v.id)
	}
	if err := l.pin(); err != nil {
		return err
	}
	return growOnline(v)
}

// unstageBlock releases the read-only view and then the device beneath it.
func unstageBlock(v volume) error {
	l, err := findLoop(v.image)
	if l == nil {
		return err
	}
	defer l.Close()
	view, err := findLoop(l.Name())
	if err != nil {
		return err
	}
	devices := []*loop{l}
	if view != nil {
		defer view.Close()
		devices = []*loop{view, l}
	}
	// A target that outlived its device would show the next volume to get that number.
	for _, device := range devices {
		if binds, err := bindsOf(device.Name()); err != nil {
			return err
		} else if len(binds) > 0 {
			return status.Errorf(codes.FailedPrecondition, "volume %s is still published at %s", v.id, binds[0].Mountpoint)
		}
	}
	for _, device := range devices {
		if err := device.release(); err != nil {
			return err
		}
	}
	return nil
}

// publishBlock binds the device's node onto a file. A read-only mount does not stop
// writes to a device, so readers share a view: a read-only loop device on top of the
// volume's own, which lasts until unstage.
func publishBlock(v volume, target string, readOnly bool) error {
	l, err := findLoop(v.image)
	if err != nil {
		return err
	}
	if l == nil {
		return errNotStaged(v)
	}
	defer l.Close()
	if !l.pinned() {
		return errNotStaged(v)
	}
	if !readOnly {
		return bindDevice(l, target, false)
	}
	view, err := ensureLoop(l.Name(), unix.LO_FLAGS_READ_ONLY)
	if err != nil {
		return err
	}
	defer view.Close()
	if err := view.pin(); err != nil {
		return err
	}
	return bindDevice(view, target, true)
}

func bindDevice(l *loop, target string, readOnly bool) error {
	if published, err := mountpoint.At(target); err != nil {
		return err
	} else if published != nil {
		var have, want unix.Stat_t
		if err := errors.Join(unix.Stat(target, &have), unix.Fstat(int(l.Fd()), &want)); err != nil {
			return fmt.Errorf("examine %s: %w", target, err)
		}
		if have.Rdev != want.Rdev {
			return mountpoint.Occupied(target)
		}
		return nil
	}
	if err := unix.Mknod(target, unix.S_IFREG|0o600, 0); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("make the target %s: %w", target, err)
	}
	return bind(l.Name(), target, readOnly)
}
