package nomadcompat

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// NewNodeView shows the node. HTTPAddr stays empty, which makes clients fetch logs
// through the server.
func NewNodeView(n *model.Node, order *model.NodeOrder, connected bool) *api.Node {
	v := &api.Node{
		ID:                    string(n.ID),
		Name:                  n.Name,
		Datacenter:            n.Datacenter,
		NodeClass:             n.Class,
		NodePool:              api.NodePoolDefault,
		Attributes:            n.Attributes,
		Meta:                  n.Meta,
		Status:                api.NodeStatusDown,
		SchedulingEligibility: api.NodeSchedulingEligible,
		Resources:             viewResources(n.Capacity),
		Reserved:              viewResources(model.Resources{}),
		NodeResources: &api.NodeResources{
			Cpu:    api.NodeCpuResources{CpuShares: int64(n.Capacity.CPUMHz), TotalCpuCores: uint16(n.Cores)},
			Memory: api.NodeMemoryResources{MemoryMB: int64(n.Capacity.MemoryMiB)},
		},
		ReservedResources:    &api.NodeReservedResources{},
		Drivers:              map[string]*api.DriverInfo{},
		HostVolumes:          map[string]*api.HostVolumeInfo{},
		CSIControllerPlugins: map[string]*api.CSIInfo{},
		CSINodePlugins:       map[string]*api.CSIInfo{},
		CreateIndex:          uint64(n.CreateIndex),
		ModifyIndex:          uint64(max(n.ModifyIndex, order.ModifyIndex)),
	}
	if connected {
		v.Status = api.NodeStatusReady
	}
	if order.Ineligible {
		v.SchedulingEligibility = api.NodeSchedulingIneligible
	}
	if drain := order.Drain; drain != nil {
		v.Drain, v.DrainStrategy = true, &api.DrainStrategy{StartedAt: drain.Started, ForceDeadline: drain.Deadline}
		v.DrainStrategy.IgnoreSystemJobs = drain.KeepSystem
		if !drain.Deadline.IsZero() {
			v.DrainStrategy.Deadline = drain.Deadline.Sub(drain.Started)
		}
	}
	if n.Address != "" {
		v.NodeResources.Networks = []*api.NetworkResource{{Mode: "host", IP: n.Address}}
	}
	for name, volume := range n.HostVolumes {
		v.HostVolumes[name] = &api.HostVolumeInfo{Path: string(volume.Path), ReadOnly: volume.ReadOnly}
	}
	for name, driver := range n.Drivers {
		v.Drivers[string(name)] = &api.DriverInfo{Detected: true, Healthy: driver.Healthy, HealthDescription: cmp.Or(driver.Reason, "Healthy")}
	}
	for i := range n.Plugins {
		instance := &n.Plugins[i]
		viewAddInstance(v.CSIControllerPlugins, string(instance.ID), instance, model.ControllerPlugin)
		viewAddInstance(v.CSINodePlugins, string(instance.ID), instance, model.NodePlugin)
	}
	return v
}

// NewNodeStubView shows the node in a listing.
func NewNodeStubView(n *model.Node, order *model.NodeOrder, connected bool) *api.NodeListStub {
	v := NewNodeView(n, order, connected)
	return &api.NodeListStub{
		ID:                    v.ID,
		Name:                  v.Name,
		Address:               n.Address,
		Version:               v.Attributes["berth.version"],
		Attributes:            map[string]string{"os.name": v.Attributes["os.name"]},
		Datacenter:            v.Datacenter,
		NodeClass:             v.NodeClass,
		NodePool:              v.NodePool,
		Status:                v.Status,
		SchedulingEligibility: v.SchedulingEligibility,
		Drain:                 v.Drain,
		Drivers:               v.Drivers,
		NodeResources:         v.NodeResources,
		ReservedResources:     v.ReservedResources,
		CreateIndex:           v.CreateIndex,
		ModifyIndex:           v.ModifyIndex,
	}
}
