package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

const (
	ioctlFreeze = 0xc0045877 // FIFREEZE
	ioctlThaw   = 0xc0045878 // FITHAW
)

func thaw(fd uintptr) error {
	if err := unix.IoctlSetInt(int(fd), ioctlThaw, 0); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil // it was not frozen
}

// mark records that a volume may be frozen. The file is locked while anyone may yet thaw it,
// so the guard of a dead plugin cannot thaw in the middle of a later cut. It need not be
// durable, as no freeze outlasts the kernel.
func (s store) mark(id service.VolumeID) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(s.frozenDir(), string(id)), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// whileFrozen runs work with the file systems of all the volumes that are mounted frozen.
// The caller holds the volumes' locks.
func (s store) whileFrozen(volumes []volume, work func() error) error {
	var mounted []volume
	var roots, marks []*os.File
	defer func() {
		for _, file := range slices.Concat(roots, marks) {
			file.Close()
		}
	}()
	for _, v := range volumes {
		root, err := openRoot(v)
		if err != nil {
			return err
		}
		if root == nil {
			continue
		}
		mounted, roots = append(mounted, v), append(roots, root)
		mark, err := s.mark(v.id)
		if err != nil {
			return err
		}
		marks = append(marks, mark)
		// What is written out now need not be while writers wait.
		if err := unix.Syncfs(int(root.Fd())); err != nil {
			return fmt.Errorf("flush volume %s: %w", v.id, err)
		}
	}
	if len(roots) == 0 {
		return work()
	}
	dismiss, err := startGuard(roots, marks)
	if err != nil {
		return err
	}
	defer dismiss()
	frozen, err := freezeAll(mounted, roots)
	if err == nil {
		err = work()
	}
	for i, mark := range marks {
		if i < frozen {
			if stuck := thaw(roots[i].Fd()); stuck != nil {
				err = errors.Join(err, fmt.Errorf("thaw volume %s: %w", mounted[i].id, stuck))
				continue
			}
		}
		err = errors.Join(err, os.Remove(mark.Name()))
	}
	return err
}

// freezeAll stops at the first failure, and returns how many it has frozen.
func freezeAll(volumes []volume, roots []*os.File) (int, error) {
	for i, root := range roots {
		switch err := unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0); {
		case errors.Is(err, unix.EBUSY):
			return i, status.Errorf(codes.Aborted, "another program has frozen volume %s: thaw it with fsfreeze -u", volumes[i].id)
		case err != nil:
			return i, fmt.Errorf("freeze volume %s: %w", volumes[i].id, err)
		}
	}
	return len(roots), nil
}

// thawMarked thaws what a plugin left frozen that died together with its guard.
func (s store) thawMarked() error {
	entries, err := os.ReadDir(s.frozenDir())
	for _, entry := range entries {
		id := service.VolumeID(entry.Name())
		if unlock, busy := s.lock(id); busy == nil {
			if failed := s.thawVolume(id); failed != nil {
				err = errors.Join(err, fmt.Errorf("thaw volume %s: %w", id, failed))
			}
			unlock()
		}
	}
	return err
}

func (s store) thawVolume(id service.VolumeID) error {
	mark, err := s.mark(id)
	if err != nil {
		return err
	}
	defer mark.Close()
	var root *os.File
	v, err := s.get(id)
	if err == nil {
		root, err = openRoot(v)
	}
	if root != nil {
		err = errors.Join(thaw(root.Fd()), root.Close())
	}
	if err != nil && status.Code(err) != codes.NotFound {
		return err
	}
	return os.Remove(mark.Name())
}
