package tasklog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// watcher tells that something has changed in a directory, but not what.
type watcher struct {
	fd      int
	events  *os.File
	changed chan struct{}
}

// newWatcher starts a goroutine, which close ends.
func newWatcher() (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("follow the log: inotify: %w", err)
	}
	w := &watcher{fd: fd, events: os.NewFile(uintptr(fd), "inotify"), changed: make(chan struct{}, 1)}
	go w.relay()
	return w, nil
}

func (w *watcher) relay() {
	buffer := make([]byte, 4096)
	for {
		if _, err := w.events.Read(buffer); err != nil {
			return
		}
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

// watch may be repeated. While dir is missing, it watches for that to appear.
func (w *watcher) watch(dir string) error {
	const changes = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_MOVED_TO
	_, err := unix.InotifyAddWatch(w.fd, dir, changes)
	if parent := filepath.Dir(dir); errors.Is(err, unix.ENOENT) && parent != dir {
		if err := w.watch(parent); err != nil {
			return err
		}
		// It may have appeared before its parent was watched.
		_, err = unix.InotifyAddWatch(w.fd, dir, changes)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("follow the logs in %s: %w", dir, err)
	}
	return nil
}

func (w *watcher) close() { _ = w.events.Close() }
