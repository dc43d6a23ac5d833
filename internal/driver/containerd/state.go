package containerd

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/supervisor"
	"github.com/berth-project/berth/internal/model"
)

// The entries of a run's directory. Containers outlive upgrades of the agent, so these
// and their contents are a storage format. None is synced: a power cut also ends the
// task, and a torn record counts as missing.
const (
	// runFile is written once the container waits to execute its command. Without it,
	// the command has not run and never will; with it, the start is carried through.
	runFile = "run.json"
	// executedFile says that the engine has confirmed the start.
	executedFile = "executed"
	// fatalFile holds the signal in whose name the task was killed.
	fatalFile = "fatal.json"
	// exitFile is written once the last process is gone and the log is complete.
	exitFile = "exit.json"
)

type runRecord struct {
	PID     int
	Started time.Time
	// Cgroup is zero under a runtime that does not put the process where the spec says.
	Cgroup cgroup.Group
	Scribe supervisor.Scribe
}

// runDir is the directory of one run, in the task's state directory. Its name is the
// ID of the run's container and snapshot, and it lasts from before either is made
// until both are gone.
type runDir string

// newRunDir makes the directory durably, as the engine's records survive a power cut.
func newRunDir(task *driver.Task) (runDir, error) {
	dir := filepath.Join(string(task.StateDir), task.ID+"-"+strings.ToLower(rand.Text()[:8]))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", fmt.Errorf("record the start: %w", err)
	}
	parent, err := os.Open(string(task.StateDir))
	if err == nil {
		err = errors.Join(parent.Sync(), parent.Close())
	}
	if err != nil {
		return "", fmt.Errorf("record the start: %w", errors.Join(err, os.Remove(dir)))
	}
	return runDir(dir), nil
}

// findRunDir returns [driver.ErrNotStarted] if there is none.
func findRunDir(task *driver.Task) (runDir, error) {
	entries, err := os.ReadDir(string(task.StateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the task's records: %w", err)
	}
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), task.ID+"-") {
			return runDir(filepath.Join(string(task.StateDir), entry.Name())), nil
		}
	}
	return "", driver.ErrNotStarted
}

func (d runDir) containerID() string { return filepath.Base(string(d)) }

func (d runDir) path(name string) string { return filepath.Join(string(d), name) }

func (d runDir) has(name string) bool {
	_, err := os.Lstat(d.path(name))
	return err == nil
}

// remove takes the run's record first, so a crash leaves a half-made start, which is cleared again.
func (d runDir) remove() error {
	if err := os.Remove(d.path(runFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(string(d))
}

type record interface {
	runRecord | model.Exit | syscall.Signal
}

func save[R record](path string, value R) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	return os.WriteFile(path, data, 0o600)
}

// load returns [fs.ErrNotExist] for a torn file too.
func load[R record](path string) (value R, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if !json.Valid(data) {
		return value, fs.ErrNotExist
	}
	return value, json.Unmarshal(data, &value)
}
