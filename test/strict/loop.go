package strict

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// loop returns the device of a volume's image, and sets one up if there is none.
func (b *Backend) loop(id string) (string, error) {
	devices, err := b.loops(id)
	if err != nil {
		return "", err
	}
	if len(devices) > 0 {
		return devices[0], nil
	}
	image, err := os.OpenFile(b.Image(id), os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer image.Close()
	for {
		// Anyone on the machine may take a free device first.
		if device, err := claimLoop(image); !errors.Is(err, unix.EBUSY) {
			return device, err
		}
	}
}

func claimLoop(image *os.File) (device string, err error) {
	err = control("/dev/loop-control", os.O_RDWR, func(fd int) error {
		number, err := unix.IoctlRetInt(fd, unix.LOOP_CTL_GET_FREE)
		device = fmt.Sprint("/dev/loop", number)
		return err
	})
	if err != nil {
		return "", err
	}
	return device, control(device, os.O_RDWR, func(fd int) error {
		return unix.IoctlLoopConfigure(fd, &unix.LoopConfig{Fd: uint32(image.Fd())})
	})
}

// loops lists the devices of a volume's image. The path that the kernel shows depends on
// who set a device up, so it only narrows the search, and the inode decides.
func (b *Backend) loops(id string) ([]string, error) {
	var image unix.Stat_t
	if err := unix.Stat(b.Image(id), &image); err != nil {
		return nil, unlessMissing(err)
	}
	entries, err := os.ReadDir("/sys/block")
	if err != nil {
		return nil, err
	}
	var devices []string
	for _, entry := range entries {
		backing, err := os.ReadFile(filepath.Join("/sys/block", entry.Name(), "loop/backing_file"))
		if err != nil || !strings.Contains(string(backing), key(id)) {
			continue
		}
		device := "/dev/" + entry.Name()
		err = control(device, os.O_RDONLY, func(fd int) error {
			info, err := unix.IoctlLoopGetStatus64(fd)
			if err == nil && info.Device == image.Dev && info.Inode == image.Ino {
				devices = append(devices, device)
			}
			return err
		})
		if err := unlessDetached(err); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func (b *Backend) releaseLoops(id string) error {
	devices, err := b.loops(id)
	for _, device := range devices {
		cleared := control(device, os.O_RDONLY, func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_CLR_FD, 0) })
		err = errors.Join(err, unlessDetached(cleared))
	}
	return err
}

func unlessDetached(err error) error {
	if errors.Is(err, unix.ENXIO) {
		return nil
	}
	return err
}

// control opens a device for the length of a request.
func control(device string, flags int, request func(fd int) error) error {
	file, err := os.OpenFile(device, flags, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := request(int(file.Fd())); err != nil {
		return fmt.Errorf("control %s: %w", device, err)
	}
	return nil
}
