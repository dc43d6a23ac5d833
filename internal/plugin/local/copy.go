package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// cut copies the images of volumes, as they are at one moment, to new files. The caller
// holds the volumes' locks.
func (s store) cut(volumes []volume, copies []string) error {
	err := s.whileFrozen(volumes, func() error {
		before := make([]unix.Timespec, len(volumes))
		for i, v := range volumes {
			var err error
			if before[i], err = settle(v); err != nil {
				return err
			}
		}
		for i, v := range volumes {
			// A reflink is one moment in itself.
			if shared, err := copyImage(v.image, copies[i]); err != nil || shared && len(volumes) == 1 {
				return err
			}
		}
		for i, v := range volumes {
			if err := checkUnwritten(v, before[i]); err != nil {
				return err
			}
		}
		return nil
	})
	for _, path := range copies {
		if err == nil {
			err = syncPath(path)
		}
	}
	return err
}

// settle sends a block device's cached writes to its image, and returns when that was last
// written. The time is zero unless the volume is staged as a block device.
func settle(v volume) (unix.Timespec, error) {
	l, err := findLoop(v.image)
	if l == nil {
		return unix.Timespec{}, err
	}
	defer l.Close()
	if !l.pinned() {
		return unix.Timespec{}, nil
	}
	if err := l.Sync(); err != nil {
		return unix.Timespec{}, fmt.Errorf("flush volume %s: %w", v.id, err)
	}
	// The kernel's clock for files is coarse, so a write just after the last one might not
	// move it. Any write moves it from here.
	var info unix.Stat_t
	if err := unix.Stat(v.image, &info); err != nil {
		return unix.Timespec{}, err
	}
	info.Mtim.Sec--
	if err := unix.UtimesNano(v.image, []unix.Timespec{info.Atim, info.Mtim}); err != nil {
		return unix.Timespec{}, err
	}
	return info.Mtim, nil
}

// checkUnwritten refuses the copy of a block device, which cannot be frozen, if it may be torn.
func checkUnwritten(v volume, since unix.Timespec) error {
	if since == (unix.Timespec{}) {
		return nil
	}
	var info unix.Stat_t
	if err := unix.Stat(v.image, &info); err != nil || info.Mtim == since {
		return err
	}
	return status.Errorf(codes.FailedPrecondition,
		"volume %s is a block device, which cannot be frozen, and was written during the copy: pause its writer and try again", v.id)
}

// copyImage makes a new file with the content of another, and reports whether the two
// share their blocks. It keeps holes, and does not sync.
func copyImage(from, to string) (shared bool, err error) {
	in, err := os.Open(from)
	if err != nil {
		return false, err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	if unix.IoctlFileClone(int(out.Fd()), int(in.Fd())) == nil {
		return true, nil
	}
	var source unix.Stat_t
	if err := unix.Fstat(int(in.Fd()), &source); err != nil {
		return false, err
	}
	// A copy that filled the disk would fail the writes of every volume on it.
	if free, err := available(filepath.Dir(to)); err != nil {
		return false, err
	} else if need := source.Blocks * sectorSize; need > free {
		return false, fmt.Errorf("the copy needs %d bytes, and %d are free: %w", need, free, unix.ENOSPC)
	}
	if err := out.Truncate(source.Size); err != nil {
		return false, err
	}
	return false, copyData(in, out)
}

func copyData(in, out *os.File) error {
	for end := int64(0); ; {
		start, err := in.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			end, err = in.Seek(start, unix.SEEK_HOLE)
		}
		for _, file := range []*os.File{in, out} {
			if err == nil {
				_, err = file.Seek(start, io.SeekStart)
			}
		}
		if err == nil {
			_, err = io.CopyN(out, in, end-start)
		}
		if err != nil {
			return err
		}
	}
}

func available(dir string) (int64, error) {
	var info unix.Statfs_t
	if err := unix.Statfs(dir, &info); err != nil {
		return 0, fmt.Errorf("measure %s: %w", dir, err)
	}
	return int64(info.Bavail) * info.Bsize, nil
}

// explain gives a code to the failure of something that takes room in the store.
func (s store) explain(what string, err error) error {
	switch _, coded := status.FromError(err); {
	case coded:
		return err
	case errors.Is(err, unix.EFBIG):
		return status.Errorf(codes.OutOfRange, "%s: %s cannot hold a file of that size", what, s.dir)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return status.Errorf(codes.ResourceExhausted, "%s: %v: make room in %s", what, err, s.dir)
	default:
		return fmt.Errorf("%s: %w", what, err)
	}
}
