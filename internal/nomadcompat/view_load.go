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
