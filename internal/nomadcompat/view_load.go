package nomadcompat

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// NewLoadView shows how busy an allocation's tasks are on their node.
func NewLoadView(loads map[string]model.Load, node *model.Node) *api.AllocResourceUsage {
	view := &api.AllocResourceUsage{Tasks: map[string]*api.TaskResourceUsage{}}
	var total model.Load
	for name, load := range loads {
		view.Tasks[name] = &api.TaskResourceUsage{ResourceUsage: viewLoad(load, node), Timestamp: load.At.UnixNano()}
		view.Timestamp = max(view.Timestamp, load.At.UnixNano())
		total.MemoryBytes += load.MemoryBytes
		total.Cores += load.Cores
	}
	view.ResourceUsage = viewLoad(total, node)
	return view
}

func viewLoad(load model.Load, node *model.Node) *api.ResourceUsage {
	coreMHz := float64(node.Capacity.CPUMHz) / float64(max(node.Cores, 1))
	return &api.ResourceUsage{
		MemoryStats: &api.MemoryStats{Usage: uint64(load.MemoryBytes), Measured: []string{"Usage"}},
		CpuStats:    &api.CpuStats{Percent: 100 * load.Cores, TotalTicks: coreMHz * load.Cores, Measured: []string{"Percent"}},
	}
}

// NewMachineLoadView shows how busy a node's machine is.
func NewMachineLoadView(load model.MachineLoad, node *model.Node) *api.HostStats {
	percent := func(part, whole uint64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
	d := load.Disk
	disk := &api.HostDiskStats{
		Device: d.Device, Mountpoint: d.MountPoint, Size: d.Size, Used: d.Used, Available: d.Available,
		UsedPercent: percent(d.Used, d.Used+d.Available), InodesUsedPercent: percent(d.InodesUsed, d.Inodes),
	}
	view := &api.HostStats{
		Memory: &api.HostMemoryStats{
			Total: load.MemoryTotal, Available: load.MemoryAvailable, Free: load.MemoryFree,
			Used: load.MemoryTotal - min(load.MemoryAvailable, load.MemoryTotal),
		},
		DiskStats: []*api.HostDiskStats{disk}, AllocDirStats: disk, Uptime: uint64(load.Uptime.Seconds()),
	}
	for _, core := range load.Cores {
		view.CPU = append(view.CPU, &api.HostCPUStats{CPU: core.Name, User: 100 * core.User, System: 100 * core.System, Idle: 100 * core.Idle})
		view.CPUTicksConsumed += (core.User + core.System) * float64(node.Capacity.CPUMHz) / float64(len(load.Cores))
	}
	return view
}
