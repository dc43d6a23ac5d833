package docker

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/oci"
)

const (
	assumedCoreMHz = 2000
	// A hard limit is a quota of processor time in each period, both in microseconds.
	cpuPeriod   = 100_000
	minCPUQuota = 1000
)

// plan is a container as the engine is asked for it.
type plan struct {
	config container.Config
	host   container.HostConfig
	// endpoints is nil unless the task chooses its names or addresses on a network.
	endpoints *network.NetworkingConfig
}

// describe plans a task's container. Files that it needs are put in the state directory.
func (d *Driver) describe(ctx context.Context, api *api, task *driver.Task, grant oci.Grant) (*plan, error) {
	options := task.Config.Container
	p := &plan{config: commandOf(task), host: container.HostConfig{
		Privileged:     task.Config.Privileged,
		ReadonlyRootfs: options.ReadOnlyRoot,
		ShmSize:        options.ShmBytes,
		Sysctls:        options.Sysctl,
		LogConfig:      logConfigOf(task),
		Resources:      d.resourcesOf(task),
		GroupAdd:       options.Groups,
		Runtime:        options.Runtime,
		SecurityOpt:    options.SecurityOptions,
		OomScoreAdj:    options.OOMScoreAdjust,
		StorageOpt:     options.StorageOptions,
		IpcMode:        container.IPCModePrivate,
	}}
	if !task.Config.Privileged {
		p.host.CapDrop, p.host.CapAdd = []string{"ALL"}, capabilitiesOf(api, task, grant)
	}
	if task.Config.HostPID {
		p.host.PidMode = "host"
	}
	if task.Config.HostIPC {
		p.host.IpcMode = container.IPCModeHost
	}
	if options.HostUTS {
		p.host.UTSMode = "host"
	}
	if options.HostUsers {
		p.host.UsernsMode = "host"
	}
	if options.HostCgroups {
		p.host.CgroupnsMode = container.CgroupnsModeHost
	} else if options.OwnCgroups {
		p.host.CgroupnsMode = container.CgroupnsModePrivate
	}
	if options.Init {
		p.host.Init = new(true)
	}
	if err := p.addMounts(api, task, grant); err != nil {
		return nil, err
	}
	return p, p.addNetwork(ctx, api, task)
}

// capabilitiesOf keeps "all" from naming those that an older engine does not know.
func capabilitiesOf(api *api, task *driver.Task, grant oci.Grant) []string {
	const knownSince = "1.42"
	recent := []string{"CAP_BPF", "CAP_PERFMON", "CAP_CHECKPOINT_RESTORE"}
	all := slices.ContainsFunc(task.Config.CapAdd, func(name string) bool { return strings.EqualFold(name, "all") })
	if !all || !versions.LessThan(api.ClientVersion(), knownSince) {
		return grant.Capabilities.Bounding
	}
	return slices.DeleteFunc(slices.Clone(grant.Capabilities.Bounding), func(name string) bool { return slices.Contains(recent, name) })
}

// commandOf leaves to the image whatever the task does not set.
func commandOf(task *driver.Task) container.Config {
	options := task.Config.Container
	config := container.Config{
		Image: options.Image, User: task.User, Labels: options.Labels,
		Entrypoint: options.Entrypoint, Cmd: task.Config.Args, OpenStdin: options.OpenStdin,
	}
	if options.NoHealthcheck {
		config.Healthcheck = &container.HealthConfig{Test: []string{"NONE"}}
	}
	if task.Config.Command != "" {
		config.Cmd = append([]string{task.Config.Command}, task.Config.Args...)
	}
	if task.Config.WorkDir != "" {
		config.WorkingDir = path.Join("/", task.Config.WorkDir)
	}
	for _, name := range slices.Sorted(maps.Keys(task.Env)) {
		config.Env = append(config.Env, name+"="+task.Env[name])
	}
	return config
}

// logConfigOf has the engine keep just enough to bridge the absence of a relay.
func logConfigOf(task *driver.Task) container.LogConfig {
	switch own := task.Config.Container.Logging; {
	case own != nil:
		return container.LogConfig{Type: own.Type, Config: own.Options}
	case task.Logs.Disabled:
		return container.LogConfig{Type: "none"}
	default:
		return container.LogConfig{Type: "local", Config: map[string]string{"max-size": "4m", "max-file": "2", "compress": "false"}}
	}
}

func (d *Driver) resourcesOf(task *driver.Task) container.Resources {
	options, amounts := task.Config.Container, task.Resources
	resources := container.Resources{CpusetCpus: options.CPUSet}
	if options.MemoryHardLimitMiB > 0 {
		amounts.MemoryMaxMiB = max(amounts.MemoryMaxMiB, options.MemoryHardLimitMiB)
	}
	limits := cgroup.LimitsFor(amounts)
	resources.MemoryReservation = limits.ReservedBytes
	resources.Memory, resources.MemorySwap, resources.CPUShares = limits.MemoryBytes, limits.MemoryAndSwapBytes, int64(limits.CPUShares)
	if limits.Swappiness != nil {
		resources.MemorySwappiness = new(int64(*limits.Swappiness))
	}
	if options.CPUHardLimit && amounts.CPUMHz > 0 {
		resources.CPUPeriod = cpuPeriod
		resources.CPUQuota = max(minCPUQuota, cpuPeriod*int64(amounts.CPUMHz)/int64(cmp.Or(d.config.CoreMHz, assumedCoreMHz)))
	}
	if options.PIDsLimit > 0 {
		resources.PidsLimit = new(options.PIDsLimit)
	}
	for _, limit := range options.Ulimits {
		resources.Ulimits = append(resources.Ulimits, &container.Ulimit{Name: limit.Name, Soft: limit.Soft, Hard: limit.Hard})
	}
	for _, device := range options.Devices {
		resources.Devices = append(resources.Devices, container.DeviceMapping{
			PathOnHost: device.Source, PathInContainer: cmp.Or(device.Target, device.Source), CgroupPermissions: cmp.Or(device.Permissions, "rwm"),
		})
	}
	return resources
}
