package model

import (
	"path"
	"time"
)

// DriverName names a task driver.
type DriverName string

// The drivers.
const (
	Exec       DriverName = "exec"
	RawExec    DriverName = "raw_exec"
	Docker     DriverName = "docker"
	Containerd DriverName = "containerd-driver"
)

// Task is one process of a group. Strings in Config, Env, Meta and Mounts may hold
// references such as ${NOMAD_TASK_DIR}, which the node resolves.
type Task struct {
	Name   string
	Driver DriverName
	// User is a name or a number, with an optional ":group". Empty leaves it to the driver.
	User   string `json:",omitempty"`
	Config TaskConfig
	Env    map[string]string `json:",omitempty"`
	// Meta is that of the job, the group and the task; the innermost wins.
	Meta      map[string]string `json:",omitempty"`
	Resources Resources
	Restart   RestartPolicy
	Logs      LogPolicy
	// KillSignal is a name such as "SIGINT". Empty leaves it to the driver.
	KillSignal  string `json:",omitempty"`
	KillTimeout time.Duration
	Mounts      []VolumeMount `json:",omitempty"`
	Artifacts   []Artifact    `json:",omitempty"`
	Templates   []Template    `json:",omitempty"`
	Plugin      *PluginTask   `json:",omitempty"`

	// Payload is what the job was dispatched with, for PayloadFile in the task's local directory.
	Payload     []byte `json:",omitempty"`
	PayloadFile string `json:",omitempty"`

	Hook Hook `json:",omitempty"`
	// Sidecar keeps a prestart or poststart task running for as long as the main tasks do.
	Sidecar bool `json:",omitempty"`
	// Leader stops the group when it ends, and is the first to be stopped.
	Leader        bool          `json:",omitempty"`
	ShutdownDelay time.Duration `json:",omitempty"`
}

// TaskConfig holds the options of a task's config block. Each driver takes some of them.
type TaskConfig struct {
	Command    string
	Args       []string `json:",omitempty"`
	WorkDir    string   `json:",omitempty"`
	Privileged bool     `json:",omitempty"`
	// CapAdd and CapDrop hold names such as "CAP_SYS_ADMIN", or "ALL".
	CapAdd  []string      `json:",omitempty"`
	CapDrop []string      `json:",omitempty"`
	HostPID bool          `json:",omitempty"`
	HostIPC bool          `json:",omitempty"`
	Mounts  []ConfigMount `json:",omitempty"`
	// Container is set for the drivers that run images. For them Command may be empty.
	Container *ContainerConfig `json:",omitempty"`
}

// ConfigMount is a mount block in a task's config: a bind of a host path, a tmpfs,
// or one of Docker's named volumes.
type ConfigMount struct {
	Tmpfs bool `json:",omitempty"`
	Named bool `json:",omitempty"`
	// Source is a host path, a path relative to the task's directory, or the volume's name.
	Source      string `json:",omitempty"`
	Target      string
	ReadOnly    bool        `json:",omitempty"`
	Propagation Propagation `json:",omitempty"`
	TmpfsBytes  int64       `json:",omitempty"`
	// MakeSource makes a missing source as a directory.
	MakeSource  bool         `json:",omitempty"`
	NamedVolume *NamedVolume `json:",omitempty"`
	TmpfsMode   uint32       `json:",omitempty"`
}

// UnsharedRoot reports whether it binds the host's root so that the host does not see what is mounted beneath (G4).
func (m ConfigMount) UnsharedRoot() bool {
	return path.Clean(m.Source) == "/" && m.Propagation != Bidirectional
}

// VolumeMount puts one of the group's volumes into a task.
type VolumeMount struct {
	// Volume is the name of a [VolumeRequest] or a [HostVolumeRequest].
	Volume string
	// Destination is taken from the task's root when it is relative.
	Destination string
	ReadOnly    bool
	Propagation Propagation
	// SubPath is a relative path within the volume, mounted in place of its top. It may hold references.
	SubPath string `json:",omitempty"`
}

// Propagation says in which directions mounts made later pass through a mount.
type Propagation string

// The propagation modes. The zero value counts as Private.
const (
	Private       Propagation = "private"
	HostToTask    Propagation = "host-to-task"
	Bidirectional Propagation = "bidirectional"
)

// Template is a file that is rendered into the task's directory before the task starts,
// and again when its data changes.
type Template struct {
	Text string
	// Source is a file that holds the text instead. It is named as Destination is.
	Source string         `json:",omitempty"`
	Change TemplateChange `json:",omitzero"`
	// Destination is relative to the task's directory, or begins with a reference to
	// one of the task's directories.
	Destination string
	// Env also reads the result as lines of NAME=value, for the task's environment.
	Env  bool `json:",omitempty"`
	Mode uint32
	// UID and GID default to the task's user.
	UID *int `json:",omitempty"`
	GID *int `json:",omitempty"`

	LeftDelimiter     string `json:",omitempty"`
	RightDelimiter    string `json:",omitempty"`
	ErrorOnMissingKey bool   `json:",omitempty"`
}

// Resources is an amount of processor and memory.
type Resources struct {
	CPUMHz    int
	MemoryMiB int
	// MemoryMaxMiB lets one task use more than is set aside for it. Sums leave it out.
	MemoryMaxMiB int `json:",omitempty"`
}

// Add returns the sum of two amounts.
func (r Resources) Add(other Resources) Resources {
	return Resources{CPUMHz: r.CPUMHz + other.CPUMHz, MemoryMiB: r.MemoryMiB + other.MemoryMiB}
}

// RestartPolicy says how often a task is restarted where it is.
type RestartPolicy struct {
	Attempts int
	Interval time.Duration
	Delay    time.Duration
	// Fail gives up once the attempts are spent, instead of waiting for the next interval.
	Fail bool
	// RenderTemplates renders and writes every template anew at each restart.
	RenderTemplates bool `json:",omitempty"`
}

// RestartWindow counts a task's restarts within one interval of its policy.
type RestartWindow struct {
	Start time.Time `json:",omitzero"`
	Count int       `json:",omitempty"`
}

// AskedRestart is the wish of a user, a template or a check that a running task start again.
type AskedRestart struct {
	Reason string
	// Failure makes it count against the restart policy.
	Failure bool `json:",omitempty"`
}

// LogPolicy bounds what is kept of each of a task's two output streams.
type LogPolicy struct {
	Disabled  bool
	MaxFiles  int
	FileBytes int64
}

// PluginTask marks a task as a CSI plugin.
type PluginTask struct {
	ID   PluginID
	Type PluginType
	// MountDir is where an isolated task finds the directory for its socket.
	MountDir      TaskPath
	HealthTimeout time.Duration
	Fencing       Fencing `json:",omitempty"`
}
