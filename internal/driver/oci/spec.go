package oci

import (
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/account"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/model"
)

// What an unprivileged task may not read, and may not write, of the kernel's interfaces.
var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
		"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/devices/virtual/powercap", "/sys/firmware",
	}
	readonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

// Grant is what a driver has decided that a task runs with.
type Grant struct {
	Account      account.Account
	Capabilities Capabilities
}

// Spec describes a task's container, except for the path of its root and of its
// cgroup, which are the driver's to fill in. It looks at the sources of mounts and
// devices, and so can hang on a dead file system. The sources that it returns have
// no symbolic links in them.
func Spec(task *driver.Task, grant Grant) (*specs.Spec, error) {
	mounts, err := mountsOf(task)
	if err != nil {
		return nil, err
	}
	nodes, rules, err := devicesOf(task, grant)
	if err != nil {
		return nil, err
	}
	spec := &specs.Spec{
		Version:  specs.Version,
		Root:     &specs.Root{},
		Process:  Process(task, grant),
		Mounts:   mounts,
		Hostname: task.Network.Hostname,
		Linux: &specs.Linux{
			Namespaces:        namespacesOf(task),
			Resources:         resourcesOf(task.Resources),
			Devices:           nodes,
			RootfsPropagation: "rslave",
		},
	}
	spec.Linux.Resources.Devices = rules
	if slices.ContainsFunc(mounts, isBidirectional) {
		// Otherwise the runtime cuts the way back to the host, and reports nothing.
		spec.Linux.RootfsPropagation = "rshared"
	}
	if !task.Config.Privileged {
		spec.Linux.MaskedPaths, spec.Linux.ReadonlyPaths = maskedPaths, readonlyPaths
	}
	return spec, Arrange(spec.Mounts)
}

// Process describes the task's main process.
func Process(task *driver.Task, grant Grant) *specs.Process {
	command := task.Config.Command
	if strings.Contains(command, "/") {
		command = path.Join("/", command)
	}
	user := specs.User{UID: uint32(grant.Account.UID), GID: uint32(grant.Account.GID)}
	for _, gid := range grant.Account.Groups {
		user.AdditionalGids = append(user.AdditionalGids, uint32(gid))
	}
	return &specs.Process{
		Args:            append([]string{command}, task.Config.Args...),
		Env:             grant.Account.Environment(task.Env),
		Cwd:             path.Join("/", task.Config.WorkDir),
		User:            user,
		Capabilities:    grant.Capabilities.forUser(grant.Account.UID),
		NoNewPrivileges: !task.Config.Privileged,
	}
}

func namespacesOf(task *driver.Task) []specs.LinuxNamespace {
	config := task.Config
	namespaces := []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.UTSNamespace}}
	if !config.HostPID {
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.PIDNamespace})
	}
	if !config.HostIPC {
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.IPCNamespace})
	}
	// Only a task with an image is cut off from the host's network by default.
	if group := task.Network.Namespace; group != "" || config.Container != nil && config.Container.NetworkMode != "host" {
		namespaces = append(namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: string(group)})
	}
	return namespaces
}

func resourcesOf(resources model.Resources) *specs.LinuxResources {
	limits := cgroup.LimitsFor(resources)
	return &specs.LinuxResources{
		CPU: &specs.LinuxCPU{Shares: unlessZero(limits.CPUShares)},
		Memory: &specs.LinuxMemory{
			Limit:       unlessZero(limits.MemoryBytes),
			Reservation: unlessZero(limits.ReservedBytes),
			Swap:        unlessZero(limits.MemoryAndSwapBytes),
			Swappiness:  limits.Swappiness,
		},
	}
}

func unlessZero[N int64 | uint64](n N) *N {
	if n == 0 {
		return nil
	}
	return &n
}
