// Package driver defines how a node runs a task. The drivers live beneath it.
package driver

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// ErrNotStarted is returned by Recover when no process of the task was started
// since the last Destroy. Nothing of a half-made start is left when it is returned.
var ErrNotStarted = errors.New("the task was not started")

// ErrEnded is returned by Exec for a task that no longer runs.
var ErrEnded = errors.New("the task is not running")

// ErrForbidden marks a task that the node's configuration does not allow.
// Restarting it cannot help.
var ErrForbidden = errors.New("forbidden on this node")

// Driver starts tasks and finds them again. Its methods may be called for several
// tasks at once, but for one task only in turn.
type Driver interface {
	// Info says whether the driver works on this node.
	Info(ctx context.Context) model.DriverInfo
	// Isolated reports whether tasks have a file system view of their own.
	Isolated() bool
	// Prepare checks the task against the node's configuration and returns the user
	// that it will run as. It starts nothing, and may be repeated. The task's
	// Mounts and Devices may not be known yet.
	Prepare(ctx context.Context, task *Task) (User, error)
	// Start returns once the task's command has been executed. The process, its log
	// and its exit status outlive the caller. A failed start leaves nothing behind.
	Start(ctx context.Context, task *Task) (Process, error)
	// Recover returns the process of an earlier Start, running or ended. It needs
	// only the task's ID and StateDir.
	Recover(ctx context.Context, task *Task) (Process, error)
}

// StopSignaler is a driver whose images may name the signal that stops them.
type StopSignaler interface {
	// StopSignal returns the image's own spelling of it, or "". The task has just started.
	StopSignal(ctx context.Context, task *Task) string
}

// Process is one run of a task.
type Process interface {
	// PID is the main process, as the agent sees it.
	PID() int
	Started() time.Time
	// Wait returns once every process of the task is gone and its output is in the
	// log. It fails only when ctx ends.
	Wait(ctx context.Context) (model.Exit, error)
	// Signal signals the main process; SIGKILL ends all of the task's processes.
	// Signalling a task that has ended does nothing.
	Signal(signal syscall.Signal) error
	// Usage measures all of the task's processes. It may fail once they have ended.
	Usage(ctx context.Context) (model.Usage, error)
	// Exec runs a command inside the running task, with its namespaces, cgroup, user,
	// capabilities, environment and working directory. It returns once the command has
	// ended and its output is written; a signal's code is 128 plus its number. An error
	// means that there is no code: the command could not be started, or ctx has ended,
	// which kills it and what it started. Calls may overlap.
	Exec(ctx context.Context, command Command) (exitCode int, err error)
	// Destroy removes all that is left of an ended run except its log. It may be repeated.
	Destroy(ctx context.Context) error
}

// Command is something to run inside a task.
type Command struct {
	// Args start with the program, which is looked for as the task's own command is.
	Args []string
	// Stdin is empty when nil. A Read may outlast Exec, so the caller ends it afterwards.
	Stdin io.Reader
	// Stdout and Stderr are discarded when nil. They are never written at the same time.
	Stdout, Stderr io.Writer
	// Terminal gives the command a terminal, all of whose output goes to Stdout.
	Terminal bool
	// Resize carries the terminal's sizes. It may be nil.
	Resize <-chan model.TerminalSize
}

// User is who a task runs as.
type User struct{ UID, GID int }

// Task is all that a driver needs to know. Every reference in it is resolved.
type Task struct {
	// ID is unique on the node, and safe as a file or cgroup name.
	ID   string
	Name string
	// Dir is the task's own directory, which holds local, secrets and tmp. Relative
	// mount sources start here, and so does a task that is not isolated.
	Dir model.HostPath
	// StateDir is the driver's, for this task alone. It exists, and no task can reach it.
	StateDir model.HostPath
	// LogDir receives NAME.stdout.N and NAME.stderr.N, where N counts up from 0.
	LogDir model.HostPath
	Logs   model.LogPolicy

	User      string
	Config    model.TaskConfig
	Env       map[string]string
	Resources model.Resources

	// Mounts and Devices are the node's own: the task's directories, its volumes and
	// what a plugin needs. They need no permission from the driver's configuration.
	// A driver that does not isolate gets none.
	Mounts  []Mount
	Devices []Device
	// HostDev gives the task a live view of the host's /dev, as plugins need.
	HostDev bool

	// Network is the group's.
	Network Network
	// Progress shows the task's owner how a slow step such as a pull is going. It is
	// never nil, and each call is stored, so call it every few seconds at most.
	Progress func(message string) `json:"-"`
}

// Network is where a task's group lives on the network.
type Network struct {
	// ID is the same for all tasks of the allocation, and safe as a name.
	ID string
	// Namespace is the file of a network namespace that the task must join. The node
	// has then mapped the ports. It is empty in host mode.
	Namespace model.HostPath
	// Address is the node's, on which the ports are reserved.
	Address string
	Ports   []model.Port
	// Hostname is that of the tasks in the Namespace, if the group gives one.
	Hostname string
}

// NamespaceMaker is a driver whose tasks can join only a network namespace of its own
// making. A group with such a task uses that namespace for all its tasks.
type NamespaceMaker interface {
	// MakeNamespace returns the file of the namespace for the [Network.ID]. It has only a
	// loopback interface when new, and is the same one for as long as that lasts.
	MakeNamespace(ctx context.Context, group Network) (model.HostPath, error)
	// RemoveNamespace may be repeated.
	RemoveNamespace(ctx context.Context, id string) error
}

// Mount is a recursive bind of a host directory or file into a task.
type Mount struct {
	Source model.HostPath
	Target model.TaskPath
	// ReadOnly also covers the mounts that lie beneath Source at the start.
	ReadOnly    bool
	Propagation model.Propagation
}

// Device gives a task a block device node of its own, which its user can open.
// The host's node is never changed (G9).
type Device struct {
	Source   model.HostPath
	Target   model.TaskPath
	ReadOnly bool
}
