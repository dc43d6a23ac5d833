package tasklog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// stream is the files of one output of one task. Tasks may be able to write to the
// directory and its parent, so neither it nor a file may be a link.
type stream struct{ dir, prefix string }

// part is one of a stream's files.
type part struct {
	index int
	size  int64
}

func streamOf(r Request) stream {
	if r.Stderr {
		return stream{dir: string(r.Dir), prefix: r.Task + ".stderr."}
	}
	return stream{dir: string(r.Dir), prefix: r.Task + ".stdout."}
}

func (s stream) name(index int) string { return s.prefix + strconv.Itoa(index) }

// parts lists the files, oldest first.
func (s stream) parts() ([]part, error) {
	dir, err := s.openDir()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the logs: %w", err)
	}
	var parts []part
	for _, name := range names {
		index, err := strconv.Atoi(strings.TrimPrefix(name, s.prefix))
		if err != nil || index < 0 || name != s.name(index) {
			continue
		}
		var status unix.Stat_t
		err = unix.Fstatat(int(dir.Fd()), name, &status, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && status.Mode&unix.S_IFMT == unix.S_IFREG {
			parts = append(parts, part{index: index, size: status.Size})
		}
	}
	slices.SortFunc(parts, func(a, b part) int { return cmp.Compare(a.index, b.index) })
	return parts, nil
}

// open treats anything but a regular file as missing.
func (s stream) open(index int) (*os.File, error) {
	dir, err := s.openDir()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	name := s.name(index)
	if name != filepath.Base(name) {
		return nil, fs.ErrNotExist
	}
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ELOOP) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: filepath.Join(s.dir, name), Err: err}
	}
	file := os.NewFile(uintptr(fd), filepath.Join(s.dir, name))
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(cmp.Or(err, fs.ErrNotExist), file.Close())
	}
	return file, nil
}

func (s stream) openDir() (*os.File, error) {
	return os.OpenFile(s.dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}
