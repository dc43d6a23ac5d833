package nomadcompat

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
)

// VolumeView is a volume. It holds no secret and no value of a mount flag (G10).
type VolumeView struct {
	api.CSIVolume
	// Allocations hold the storage, under this ID or another. A delete is refused while there are any.
	Allocations []*AllocStubView
	// State is "creating", "ready" or "deleting".
	State string
	// ShownMountFlags are the spec's mount flags without their values.
	ShownMountFlags []string
	Attachments     []AttachmentView
	// AppliedMutableParameters are those that the plugin has taken. The wanted ones are among the Parameters.
	AppliedMutableParameters map[string]string
	// Snapshots are those that Berth has made of the storage. Schedule is nil unless the spec has one.
	Snapshots []*SnapshotView
	Schedule  *ScheduleView
	// Usage is nil until the volume has been mounted.
	Usage *model.Sample
	// Origin is nil unless a job made the volume.
	Origin *model.Origin
	// Handover is nil until a node has given the volume up.
	Handover *HandoverView
	Waits    []problem.Problem
}

// HandoverView is the evidence on which the volume last left a node.
type HandoverView struct {
	NodeID   string
	NodeName string
	Evidence model.Evidence
}

// AttachmentView is the presence of a volume on a node.
type AttachmentView struct {
	NodeID   string
	NodeName string
	Phase    model.AttachPhase
	// Capability is the one in force: the volume's spec merged with its first user's options.
	Capability CapabilityView
	Users      []model.AllocID
}

// CapabilityView is how a volume is described to its plugin.
type CapabilityView struct {
	AccessMode      model.AccessMode
	AttachmentMode  model.AttachmentMode
	FSType          string
	ShownMountFlags []string
}

func viewCapability(c model.Capability) CapabilityView {
	return CapabilityView{AccessMode: c.Access, AttachmentMode: c.Attachment, FSType: c.FSType, ShownMountFlags: c.Flags.Shown()}
}

// NewVolumeView shows the volume. Its plugin is nil when no node reports it and no job declares it.
func NewVolumeView(s model.State, volume *model.Volume, plugin *PluginView) *VolumeView {
	v := &VolumeView{
		CSIVolume: viewVolumeSpec(volume), Allocations: []*AllocStubView{}, State: "creating",
		ShownMountFlags: volume.Spec.Options.Flags.Shown(), Origin: volume.Origin,
	}
	if storage := volume.Storage; storage != nil {
		v.State, v.ExternalID, v.Capacity = "ready", string(storage.External), storage.Bytes
		v.Topologies = viewTopologies(storage.Topologies)
		if storage.Made {
			v.Context = storage.Context
		}
		v.AppliedMutableParameters, v.Usage = storage.Mutable, s.Fill(volume.Handle()).Sample
		v.addUsers(s, volume)
		v.addSnapshots(s, volume)
	}
	if volume.Deleting() {
		v.State = "deleting"
	}
	if volume.Gone() != nil {
		v.State = "gone"
	}
	for _, wait := range explain.VolumeWaits(s, volume) {
		v.addWait(wait)
	}
	if plugin != nil {
		v.Provider, v.ProviderVersion, v.ControllerRequired = plugin.Provider, plugin.Version, plugin.ControllerRequired
		v.ControllersHealthy, v.ControllersExpected = plugin.ControllersHealthy, plugin.ControllersExpected
		v.NodesHealthy, v.NodesExpected = plugin.NodesHealthy, plugin.NodesExpected
		v.Schedulable = v.State == "ready" && v.NodesHealthy > 0 && (v.ControllersHealthy > 0 || !volume.Storage.NeedsAttach)
	}
	v.addBlockedJobs(s, volume.Key)
	return v
}

// viewVolumeSpec echoes the spec exactly, since Terraform replaces a volume that reads back differently.
func viewVolumeSpec(volume *model.Volume) api.CSIVolume {
	spec := &volume.Spec
	v := api.CSIVolume{
		ID:                   volume.Key.ID,
		Namespace:            volume.Key.Namespace,
		Name:                 spec.Name,
		PluginID:             string(spec.Plugin),
		ExternalID:           string(spec.External),
		Context:              spec.Context,
		SnapshotID:           spec.Source.Snapshot,
		CloneID:              spec.Source.Clone,
		Parameters:           map[string]string{},
		RequestedCapacityMin: spec.MinBytes,
		RequestedCapacityMax: spec.MaxBytes,
		ReadAllocs:           map[string]*api.Allocation{},
		WriteAllocs:          map[string]*api.Allocation{},
		CreateIndex:          uint64(volume.CreateIndex),
		ModifyIndex:          uint64(volume.ModifyIndex),
		CreateTime:           viewTime(volume.Created),
		ModifyTime:           viewTime(volume.Changed),
	}
	maps.Copy(v.Parameters, spec.Parameters)
	maps.Copy(v.Parameters, spec.Reserved)
	for _, use := range spec.Uses {
		v.RequestedCapabilities = append(v.RequestedCapabilities, &api.CSIVolumeCapability{
			AccessMode: api.CSIVolumeAccessMode(use.Access), AttachmentMode: api.CSIVolumeAttachmentMode(use.Attachment),
		})
	}
	if !spec.Options.Empty() {
		v.MountOptions = &api.CSIMountOptions{FSType: spec.Options.FSType}
	}
	if len(spec.Options.Flags) > 0 {
		v.MountOptions.MountFlags = []string{model.Redacted}
	}
	if t := spec.Topology; t != nil {
		v.RequestedTopologies = &api.CSITopologyRequest{Required: viewTopologies(t.Required), Preferred: viewTopologies(t.Preferred)}
	}
	return v
}

// viewTopologies keeps nil and empty apart.
func viewTopologies(topologies []model.Topology) []*api.CSITopology {
	if topologies == nil {
		return nil
	}
	shown := make([]*api.CSITopology, len(topologies))
	for i, segments := range topologies {
		shown[i] = &api.CSITopology{Segments: segments}
	}
	return shown
}

// addUsers goes by the storage and not by the volume's ID, as exclusivity does (G2).
func (v *VolumeView) addUsers(s model.State, volume *model.Volume) {
	handle := volume.Handle()
	for a, claim := range s.Holders(handle) {
		v.AccessMode = api.CSIVolumeAccessMode(claim.Capability.Access)
		v.AttachmentMode = api.CSIVolumeAttachmentMode(claim.Capability.Attachment)
		if claim.ReadOnly {
			v.ReadAllocs[string(a.ID)] = nil
		} else {
			v.WriteAllocs[string(a.ID)] = nil
		}
		if !slices.ContainsFunc(v.Allocations, func(stub *AllocStubView) bool { return stub.ID == string(a.ID) }) {
			v.Allocations = append(v.Allocations, NewAllocStubView(s, a))
		}
		for _, wait := range v.Allocations[len(v.Allocations)-1].Waits {
			if wait.Volume == claim.Volume.ID {
				v.addWait(wait)
			}
		}
	}
	for at := range s.HandleAttachments(handle) {
		v.Attachments = append(v.Attachments, AttachmentView{
			NodeID: string(at.Node), NodeName: s.NodeName(at.Node), Phase: at.Phase,
			Capability: viewCapability(at.Capability), Users: at.Users,
		})
	}
	if last := s.Guard(handle).Handover; last.From != "" {
		v.Handover = &HandoverView{NodeID: string(last.From), NodeName: s.NodeName(last.From), Evidence: last.Evidence}
	}
}

func (v *VolumeView) addBlockedJobs(s model.State, key model.VolumeKey) {
	for job, blocked := range s.BlockedOn(key) {
		wait := blocked.Problem
		wait.Message = fmt.Sprintf("job %q, group %q has no place: %s", job.ID, blocked.Group, wait.Message)
		v.addWait(wait)
	}
}

// addWait leaves out repetitions: an attachment's problem is also each of its users'.
func (v *VolumeView) addWait(wait problem.Problem) {
	if !slices.ContainsFunc(v.Waits, func(p problem.Problem) bool {
		return problem.Alike(p, wait) && (p.Node == wait.Node || p.Code == problem.FilesystemChanged)
	}) {
		v.Waits = append(v.Waits, wait)
	}
}

// VolumeStubView is a volume in a listing.
type VolumeStubView struct {
	api.CSIVolumeListStub
	State    string
	Capacity int64
	Usage    *model.Sample
	Waits    []problem.Problem
}

// NewVolumeStubView shows the volume in a listing.
func NewVolumeStubView(v *VolumeView) *VolumeStubView {
	return &VolumeStubView{State: v.State, Capacity: v.Capacity, Usage: v.Usage, Waits: v.Waits, CSIVolumeListStub: api.CSIVolumeListStub{
		ID:                  v.ID,
		Namespace:           v.Namespace,
		Name:                v.Name,
		ExternalID:          v.ExternalID,
		Topologies:          v.Topologies,
		AccessMode:          v.AccessMode,
		AttachmentMode:      v.AttachmentMode,
		CurrentReaders:      len(v.ReadAllocs),
		CurrentWriters:      len(v.WriteAllocs),
		Schedulable:         v.Schedulable,
		PluginID:            v.PluginID,
		Provider:            v.Provider,
		ControllerRequired:  v.ControllerRequired,
		ControllersHealthy:  v.ControllersHealthy,
		ControllersExpected: v.ControllersExpected,
		NodesHealthy:        v.NodesHealthy,
		NodesExpected:       v.NodesExpected,
		CreateIndex:         v.CreateIndex,
		ModifyIndex:         v.ModifyIndex,
		CreateTime:          v.CreateTime,
		ModifyTime:          v.ModifyTime,
	}}
}

// VolumesAppliedView answers a create or a register.
type VolumesAppliedView struct {
	Volumes []*VolumeView
	// Warnings holds one remark a line.
	Warnings string
}
