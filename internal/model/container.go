package model

import "time"

// ContainerConfig holds the options of the drivers that run images.
type ContainerConfig struct {
	Image string
	// Entrypoint replaces the image's. Command and Args together replace its command.
	Entrypoint []string `json:",omitempty"`
	// Load is an image archive, relative to the task's local directory, to use instead of pulling.
	Load      string        `json:",omitempty"`
	ForcePull bool          `json:",omitempty"`
	Auth      *RegistryAuth `json:",omitempty"`
	// AuthSoftFail pulls without credentials when the node's cannot be read.
	AuthSoftFail bool `json:",omitempty"`
	// PullTimeout is the driver's default when zero.
	PullTimeout time.Duration `json:",omitempty"`

	// NetworkMode is "host", "none", the name of one of Docker's networks, or empty
	// for the driver's default. In a group with a bridge network it is empty or "host".
	NetworkMode string `json:",omitempty"`
	// Ports are labels of the group's ports, to publish from a network of the engine's.
	Ports      []string `json:",omitempty"`
	Hostname   string   `json:",omitempty"`
	DNSServers []string `json:",omitempty"`
	DNSSearch  []string `json:",omitempty"`
	DNSOptions []string `json:",omitempty"`
	// Aliases and the addresses are the container's on one of Docker's networks.
	Aliases     []string `json:",omitempty"`
	IPv4Address string   `json:",omitempty"`
	IPv6Address string   `json:",omitempty"`
	// NoHostDNS leaves the image's resolver configuration in place.
	NoHostDNS bool `json:",omitempty"`
	// ExtraHosts have the form "name:address".
	ExtraHosts []string `json:",omitempty"`

	Devices []ConfigDevice `json:",omitempty"`
	// Groups are further groups for the task's user.
	Groups          []string          `json:",omitempty"`
	Runtime         string            `json:",omitempty"`
	SecurityOptions []string          `json:",omitempty"`
	Labels          map[string]string `json:",omitempty"`
	Sysctl          map[string]string `json:",omitempty"`
	Ulimits         []Ulimit          `json:",omitempty"`
	Logging         *Logging          `json:",omitempty"`
	ShmBytes        int64             `json:",omitempty"`
	PIDsLimit       int64             `json:",omitempty"`
	ReadOnlyRoot    bool              `json:",omitempty"`
	Init            bool              `json:",omitempty"`
	// OpenStdin keeps the standard input open, with nothing to read.
	OpenStdin bool `json:",omitempty"`
	// NoHealthcheck turns off the image's own.
	NoHealthcheck bool `json:",omitempty"`
	// HostUTS, HostUsers and HostCgroups share those namespaces with the host.
	HostUTS, HostUsers, HostCgroups bool `json:",omitempty"`
	// OwnCgroups asks for a cgroup namespace, which Docker does not give by default under cgroup v1.
	OwnCgroups bool `json:",omitempty"`
	// CPUSet lists the cores that the task may use, as in "0-2,4".
	CPUSet         string            `json:",omitempty"`
	OOMScoreAdjust int               `json:",omitempty"`
	StorageOptions map[string]string `json:",omitempty"`
	// MemoryHardLimitMiB makes the task's memory a soft limit, beneath this hard one.
	MemoryHardLimitMiB int  `json:",omitempty"`
	CPUHardLimit       bool `json:",omitempty"`
	// Seccomp turns on containerd's default profile, or the one in the file SeccompProfile.
	Seccomp        bool   `json:",omitempty"`
	SeccompProfile string `json:",omitempty"`
}

// RegistryAuth is a login at a registry.
type RegistryAuth struct {
	Username string
	Password string
	Server   string `json:",omitempty"`
}

// ConfigDevice passes a device of the host, or a directory of them, to a task.
type ConfigDevice struct {
	Source string
	Target string
	// Permissions are some of the letters "rwm".
	Permissions string
}

// NamedVolume says how Docker makes one of its own volumes, if that does not exist yet.
type NamedVolume struct {
	Driver  string            `json:",omitempty"`
	Options map[string]string `json:",omitempty"`
	Labels  map[string]string `json:",omitempty"`
	// NoCopy leaves a new volume empty, instead of filling it from the image.
	NoCopy bool `json:",omitempty"`
}

// Ulimit is a resource limit, named as in "nofile". -1 is unlimited.
type Ulimit struct {
	Name       string
	Soft, Hard int64
}

// Logging is one of Docker's log drivers, with its options.
type Logging struct {
	Type    string
	Options map[string]string `json:",omitempty"`
}
