package nomadcompat

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// NodeView is a node.
type NodeView struct {
	api.Node
	// Fenced is an operator's word that the machine is off. It lapses when the node returns.
	Fenced bool
	// Waits say what is wrong with the node's plugins, and with attachments that no allocation stands for.
	Waits []problem.Problem
}

// NewNodeView shows the node. HTTPAddr stays empty, which makes clients fetch logs
// through the server.
func NewNodeView(s model.State, n *model.Node) *NodeView {
	order := s.Order(n.ID)
	v := &NodeView{Node: api.Node{
		ID:                    string(n.ID),
		Name:                  n.Name,
		Datacenter:            n.Datacenter,
		NodeClass:             n.Class,
		NodePool:              cmp.Or(n.Pool, model.DefaultPool),
		Attributes:            n.Attributes,
		Meta:                  n.Meta,
		Status:                api.NodeStatusReady,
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
	}}
	v.addPresence(s, n)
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
	for _, instance := range s.NodePlugins(n) {
		viewAddInstance(v.CSIControllerPlugins, string(instance.ID), &instance, model.ControllerPlugin)
		viewAddInstance(v.CSINodePlugins, string(instance.ID), &instance, model.NodePlugin)
		if why := s.Twin(n.ID, &instance); why != nil {
			v.Waits = append(v.Waits, *why)
		}
	}
	return v
}

func (v *NodeView) addPresence(s model.State, n *model.Node) {
	for at := range s.NodeAttachments(n.ID) {
		if why := attach.Wait(s, at); why != nil && len(at.Users)+len(at.Former) == 0 {
			v.Waits = append(v.Waits, *why)
		}
	}
	if why := s.Recovering(); why != nil {
		v.Waits = append(v.Waits, *why)
	}
	absence := s.Absence(n.ID)
	if absence == nil {
		if s.CleaningUp(n.ID) {
			v.Status, v.StatusDescription = api.NodeStatusInit, "it is stopping and unmounting what was taken from it"
		}
		return
	}
	v.Status, v.StatusUpdatedAt, v.Fenced = api.NodeStatusDown, absence.Since.Unix(), absence.Fenced
	v.ModifyIndex = max(v.ModifyIndex, uint64(absence.ModifyIndex))
	switch {
	case absence.Fenced:
		v.StatusDescription = "an operator has attested that its machine is off"
	case absence.Down:
		v.StatusDescription = "it is silent, and its tasks may still run"
	default:
		v.Status, v.StatusDescription = api.NodeStatusDisconnected, "its agent stopped cleanly; its tasks are left alone for five minutes"
	}
}

// NewNodeStubView shows the node in a listing.
func NewNodeStubView(s model.State, n *model.Node) *api.NodeListStub {
	v := NewNodeView(s, n)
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
		StatusDescription:     v.StatusDescription,
		SchedulingEligibility: v.SchedulingEligibility,
		Drain:                 v.Drain,
		Drivers:               v.Drivers,
		NodeResources:         v.NodeResources,
		ReservedResources:     v.ReservedResources,
		CreateIndex:           v.CreateIndex,
		ModifyIndex:           v.ModifyIndex,
	}
}
