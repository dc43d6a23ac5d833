package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/cgroup"
)

// The entries of a state directory. Supervisors outlive upgrades of the agent, so
// these and their contents are a storage format. Nothing is synced: a power cut
// also ends the task, and a torn record reads as a lost exit.
const (
	// cgroupFile is written by the agent before the cgroup is created.
	cgroupFile = "cgroup.json"
	// startingPipe has a writer until the launch is over, and carries its error.
	startingPipe = "starting"
	// alivePipe has a writer while the launcher or the supervisor lives.
	alivePipe = "alive"
	// controlPipe carries signals to the supervisor.
	controlPipe = "control"
	// runFile is written by the launcher once the command has been executed.
	runFile = "run.json"
	// exitFile is blank until the supervisor has seen the last process go.
	exitFile = "exit.json"
)

// ScratchPattern names the directories that [Launcher.Enter] may make in a state directory.
const ScratchPattern = "scratch-*"

type runRecord struct {
	PID     int
	Started time.Time
	// Launcher is the launcher's name, and Order the path of the supervisor's copy of its order.
	Launcher, Order string
}

type exitRecord struct {
	Code, Signal         int
	Seconds, Nanoseconds int64
}

// stateDir is a task's state directory.
type stateDir string

func (d stateDir) path(name string) string { return filepath.Join(string(d), name) }

// makePipe creates a pipe and opens both of its ends.
func (d stateDir) makePipe(name string) (*os.File, error) {
	if err := unix.Mkfifo(d.path(name), 0o600); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: d.path(name), Err: err}
	}
	return os.OpenFile(d.path(name), os.O_RDWR, 0)
}

// listen opens the reading end of a pipe, whether or not it has a writer.
func (d stateDir) listen(name string) (*os.File, error) {
	return os.OpenFile(d.path(name), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// await waits until a pipe has no writer. One that does not exist has none.
func (d stateDir) await(ctx context.Context, name string) error {
	pipe, err := d.listen(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer pipe.Close()
	_, err = drain(ctx, pipe)
	return err
}

// drain reads a pipe until it has no writer.
func drain(ctx context.Context, pipe *os.File) ([]byte, error) {
	stop := context.AfterFunc(ctx, func() { _ = pipe.SetReadDeadline(time.Now()) })
	defer stop()
	data, err := io.ReadAll(pipe)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, ctx.Err()
	}
	return data, err
}

// occupied reports whether a launcher or a supervisor lives.
func (d stateDir) occupied() (bool, error) {
	fd, err := unix.Open(d.path(alivePipe), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, &fs.PathError{Op: "open", Path: d.path(alivePipe), Err: err}
	}
	defer unix.Close(fd)
	_, err = unix.Read(fd, make([]byte, 1))
	return errors.Is(err, unix.EAGAIN), nil
}

// cgroup returns the task's cgroup. Without a whole record, none was created since the last boot.
func (d stateDir) cgroup() (cgroup.Group, error) {
	group, err := load[cgroup.Group](d.path(cgroupFile))
	if errors.Is(err, fs.ErrNotExist) {
		return cgroup.Group{}, nil
	}
	return group, err
}

// clear removes all traces of a run whose supervisor is gone. The run's record goes
// first, so a crash leaves a half-made start, which [Recover] clears again.
func (d stateDir) clear() error {
	group, err := d.cgroup()
	if err != nil {
		return err
	}
	if err := d.remove(runFile); err != nil {
		return err
	}
	if err := group.Remove(); err != nil {
		return err
	}
	scratch, _ := fs.Glob(os.DirFS(string(d)), ScratchPattern) // The pattern is well formed.
	for _, name := range scratch {
		if err := os.RemoveAll(d.path(name)); err != nil {
			return err
		}
	}
	return d.remove(exitFile, controlPipe, startingPipe, alivePipe, cgroupFile)
}

func (d stateDir) remove(names ...string) error {
	for _, name := range names {
		if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func save[R runRecord | cgroup.Group](path string, record R) error {
	data, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	return os.WriteFile(path, data, 0o600)
}

// load returns the zero record for a torn file.
func load[R runRecord | cgroup.Group](path string) (R, error) {
	var record R
	data, err := os.ReadFile(path)
	if err == nil && json.Valid(data) {
		err = json.Unmarshal(data, &record)
	}
	return record, err
}
