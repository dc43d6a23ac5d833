package strict

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A wait for another process slows down as it lasts, so that hundreds of held calls cost little.
const (
	pollInterval = 2 * time.Millisecond
	slowestPoll  = 50 * time.Millisecond
)

// Backend is a state directory. It holds nothing in memory, and is safe for concurrent use.
//
//	settings.json
//	journal             every process and call, one JSON entry a line
//	faults/ID.json
//	processes/ID.json   locked for as long as the process lives
//	volumes/KEY.json    with its data in data/KEY, and its lock in busy/KEY
//	snapshots/KEY.json  with its data in data/KEY
//	health/KEY.json     a volume's ailments
//	grants/KEY          for each attachment; see gate
type Backend struct{ dir string }

// Open returns the back end in dir, which need not exist yet.
func Open(dir string) *Backend { return &Backend{dir} }

// Configure replaces the settings. An orchestrator may read capabilities only when a plugin starts.
func (b *Backend) Configure(s Settings) error {
	return b.locked(func() error { return save(b.path("settings.json"), s) })
}

func (b *Backend) settings() (Settings, error) {
	s, err := load[Settings](b.path("settings.json"))
	return s, unlessMissing(err)
}

func (b *Backend) path(parts ...string) string { return filepath.Join(b.dir, filepath.Join(parts...)) }

// locked runs f while no other process or goroutine does. It is for short work only.
func (b *Backend) locked(f func() error) error {
	file, err := create(b.path("lock"), os.O_RDWR)
	if err != nil {
		return err
	}
	defer unlock(file)
	for {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, firstByte(unix.F_WRLCK))
		if err == nil {
			return f()
		}
		if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("lock %s: %w", b.dir, err)
		}
	}
}

// tryLock returns the file locked, or nil if someone else has the lock.
func tryLock(path string) (*os.File, error) {
	file, err := create(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	if err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, firstByte(unix.F_WRLCK)); err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, unix.EAGAIN) {
		return nil, nil
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// unlock does more than close, which would leave the lock with a child that is between fork and exec.
func unlock(file *os.File) {
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, firstByte(unix.F_UNLCK))
	file.Close()
}

func firstByte(kind int16) *unix.Flock_t { return &unix.Flock_t{Type: kind, Len: 1} }

// create opens a file, making it and its directories as needed.
func create(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags|os.O_CREATE, 0o644)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, flags|os.O_CREATE, 0o644)
}

// save replaces a file in one step. The caller holds the lock that covers it.
func save[T any](path string, value T) error {
	next := path + ".next"
	file, err := create(next, os.O_WRONLY|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(value), file.Close()); err != nil {
		return fmt.Errorf("write %s: %w", next, err)
	}
	// ext4 starts writing a file out when it is renamed over another, but not when exchanged.
	if unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, path, unix.RENAME_EXCHANGE) == nil {
		return os.Remove(next)
	}
	return os.Rename(next, path)
}

func load[T any](path string) (T, error) {
	var value T
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return value, fmt.Errorf("load %s: %w", path, err)
	}
	return value, nil
}

// loadAll reads the JSON files of a directory, in the order of their names.
func loadAll[T any](dir string) ([]T, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unlessMissing(err)
	}
	var all []T
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		value, err := load[T](filepath.Join(dir, entry.Name()))
		if err == nil {
			all = append(all, value)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return all, nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isDeadMount reports a FUSE mount whose server has gone. It hides its directory, and does not remove it.
func isDeadMount(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, unix.ENOTCONN)
}

// poll waits until done reports true or an error.
func poll(ctx context.Context, done func() (bool, error)) error {
	for began := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause(ctx, min(pollInterval+time.Since(began)/10, slowestPoll)); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
