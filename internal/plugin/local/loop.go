package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const loopControl = "/dev/loop-control"

// loop is an open loop device. While it is open, it keeps its backing file.
type loop struct {
	*os.File
	info *unix.LoopInfo64
}

// findLoop returns the loop device that is backed by path, or nil. Paths differ
// between mount namespaces, so a file is known by device and inode, and a block
// device by its number.
func findLoop(path string) (*loop, error) {
	var backing unix.Stat_t
	if err := unix.Stat(path, &backing); err != nil {
		return nil, fmt.Errorf("find the loop device of %s: %w", path, err)
	}
	entries, err := os.ReadDir("/dev")
	if err != nil {
		return nil, fmt.Errorf("list loop devices: %w", err)
	}
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), "loop"); !ok || number == "" || strings.Trim(number, "0123456789") != "" {
			continue
		}
		l, err := openLoop(filepath.Join("/dev", entry.Name()))
		if errors.Is(err, unix.ENXIO) || errors.Is(err, fs.ErrNotExist) {
			continue // free, or on its way there
		}
		if err != nil {
			return nil, err
		}
		if l.backedBy(&backing) {
			return l, nil
		}
		l.Close()
	}
	return nil, nil
}

func openLoop(device string) (*loop, error) {
	file, err := os.Open(device)
	if err != nil {
		return nil, err
	}
	info, err := unix.IoctlLoopGetStatus64(int(file.Fd()))
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("examine %s: %w", device, err)
	}
	return &loop{file, info}, nil
}

func (l *loop) backedBy(file *unix.Stat_t) bool {
	if file.Mode&unix.S_IFMT == unix.S_IFBLK {
		return l.info.Rdevice == file.Rdev
	}
	return l.info.Device == file.Dev && l.info.Inode == file.Ino
}

// ensureLoop returns the loop device of path, and makes it with the given flags if there is none.
func ensureLoop(path string, flags uint32) (*loop, error) {
	if l, err := findLoop(path); l != nil || err != nil {
		return l, err
	}
	mode := os.O_RDWR
	if flags&unix.LO_FLAGS_READ_ONLY != 0 {
		mode = os.O_RDONLY
	}
	backing, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return nil, fmt.Errorf("set up a loop device: %w", err)
	}
	defer backing.Close()
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: flags}}
	copy(config.Info.File_name[:unix.LO_NAME_SIZE-1], path)

	// Another process may take the free device first.
	for attempt := 1; ; attempt++ {
		l, err := configureFreeLoop(&config)
		if err == nil {
			return l, nil
		}
		if lost := errors.Is(err, unix.EBUSY) || errors.Is(err, unix.ENXIO); !lost || attempt == 1000 {
			return nil, fmt.Errorf("set up a loop device for %s: %w", path, err)
		}
	}
}

func configureFreeLoop(config *unix.LoopConfig) (*loop, error) {
	control, err := os.Open(loopControl)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	writable, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer writable.Close()
	if err := unix.IoctlLoopConfigure(int(writable.Fd()), config); err != nil {
		return nil, err
	}
	// Some kernels refuse to mount a device that is open for writing.
	return openLoop(writable.Name())
}

// pinned reports whether the device stays when nothing has it open. That is what it
// means to be staged as a block device: unlike a mounted file system, a bind mount
// of a device node does not hold the device.
func (l *loop) pinned() bool { return l.info.Flags&unix.LO_FLAGS_AUTOCLEAR == 0 }

func (l *loop) pin() error {
	if l.pinned() {
		return nil
	}
	l.info.Flags &^= unix.LO_FLAGS_AUTOCLEAR
	if err := unix.IoctlLoopSetStatus64(int(l.Fd()), l.info); err != nil {
		return fmt.Errorf("keep %s: %w", l.Name(), err)
	}
	return nil
}

// release makes the device go once its last user has closed it.
func (l *loop) release() error {
	if err := unix.IoctlSetInt(int(l.Fd()), unix.LOOP_CLR_FD, 0); err != nil {
		return fmt.Errorf("release %s: %w", l.Name(), err)
	}
	return nil
}

// mounted reports whether a file system holds the device, in any mount namespace.
func (l *loop) mounted() bool {
	file, err := os.OpenFile(l.Name(), os.O_RDONLY|os.O_EXCL, 0)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, unix.EBUSY)
}
