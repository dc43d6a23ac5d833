package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
)

// dataDir is the agent's directory, locked against a second agent.
type dataDir struct {
	// path holds no symbolic link, so that it reads the same in the mount table.
	path      string
	lock      *os.File
	temporary bool
	// inUse keeps a temporary directory that tasks or mounts may still be using.
	inUse bool
}

// openDataDir takes the directory, or makes a temporary one if path is empty.
func openDataDir(path string) (_ *dataDir, err error) {
	d := &dataDir{temporary: path == ""}
	if d.temporary {
		if path, err = os.MkdirTemp("", "berth-dev-"); err == nil {
			err = os.Chmod(path, 0o711)
		}
	} else {
		err = os.MkdirAll(path, 0o711)
	}
	if err == nil {
		d.path, err = filepath.EvalSymlinks(path)
	}
	if err == nil {
		d.lock, err = os.OpenFile(filepath.Join(d.path, "agent.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	// Unlike flock, this kind of lock does not pass to a child between fork and exec,
	// so it is free the moment that the agent dies.
	err = syscall.FcntlFlock(d.lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	if err != nil {
		_ = d.lock.Close() // Nothing was written.
	}
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return nil, fmt.Errorf("another agent is using the data directory %s", d.path)
	} else if err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", d.path, err)
	}
	return d, nil
}

func (d *dataDir) audit() string         { return filepath.Join(d.path, "audit") }
func (d *dataDir) server() string        { return filepath.Join(d.path, "server") }
func (d *dataDir) etcd() string          { return filepath.Join(d.server(), "etcd") }
func (d *dataDir) nodeTrust() string     { return filepath.Join(d.path, "client", "tls") }
func (d *dataDir) learntServers() string { return filepath.Join(d.path, "client", "servers") }

// hasMember reports whether embedded etcd has begun to found or join a cluster here.
func (d *dataDir) hasMember() bool {
	entries, err := os.ReadDir(d.etcd())
	return len(entries) > 0 || err != nil && !errors.Is(err, os.ErrNotExist)
}

func (d *dataDir) close(log *slog.Logger) {
	defer d.lock.Close()
	switch {
	case !d.temporary:
	case d.inUse:
		log.Warn("left the temporary data directory; start an agent with -data-dir there to finish", "dir", d.path)
	default:
		if err := mount.RemoveTree(model.HostPath(d.path)); err != nil {
			log.Warn("left part of the temporary data directory", "error", err)
		}
	}
}
