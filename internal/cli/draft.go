package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/durable"
)

// writeBehind is how much of a draft is written before the disk is told to begin on it.
const writeBehind = 8 << 20

// draftFile gets its name only when it is whole. Where the filesystem allows, it has
// none until then, so not even a kill leaves anything.
type draftFile struct {
	file           *os.File
	path           string
	nameless       bool
	written, begun int64
}

func newDraftFile(path string) (*draftFile, error) {
	partial := filepath.Join(filepath.Dir(path), ".berth-"+rand.Text()+".partial")
	if fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600); err == nil {
		return &draftFile{file: os.NewFile(uintptr(fd), partial), path: path, nameless: true}, nil
	}
	file, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	return &draftFile{file: file, path: path}, errors.Unwrap(err)
}

func (d *draftFile) Write(data []byte) (int, error) {
	n, err := d.file.Write(data)
	if err != nil {
		return n, fmt.Errorf("write %s: %w", d.path, errors.Unwrap(err))
	}
	if d.written += int64(n); d.written-d.begun >= writeBehind {
		_ = unix.SyncFileRange(int(d.file.Fd()), d.begun, d.written-d.begun, unix.SYNC_FILE_RANGE_WRITE) // The sync reports any failure.
		d.begun = d.written
	}
	return n, nil
}

func (d *draftFile) commit() error {
	if err := d.file.Sync(); err != nil {
		return err
	}
	if d.nameless {
		open := fmt.Sprint("/proc/self/fd/", d.file.Fd())
		if err := unix.Linkat(unix.AT_FDCWD, open, unix.AT_FDCWD, d.file.Name(), unix.AT_SYMLINK_FOLLOW); err != nil {
			return err
		}
	}
	return durable.Rename(d.file.Name(), d.path)
}

func (d *draftFile) discard() {
	_, _ = d.file.Close(), os.Remove(d.file.Name()) // After a commit, nothing has that name.
}

// content reads what has been written.
func (d *draftFile) content() io.Reader { return io.NewSectionReader(d.file, 0, d.written) }
