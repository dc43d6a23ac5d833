package nomadcompat

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

// SnapshotView is the snapshot of one volume. The members of a group share their Name.
type SnapshotView struct {
	api.CSISnapshot
	// State is "cutting", "processing", "ready", "deleting" or "failed". ID is empty until it is cut.
	State     string
	Namespace string
	GroupID   string
	// MadeBy is "user" or "schedule", and is empty for a snapshot that only its plugin knows.
	MadeBy     string
	Topologies []*api.CSITopology
	Waits      []problem.Problem
}

// SnapshotsView answers a create or a listing.
type SnapshotsView struct {
	Snapshots []*SnapshotView
	NextToken string
	// Warnings holds one remark a line.
	Warnings string
}

// SnapshotRequest is Nomad's request for a snapshot. With Group, its volumes are cut together,
// under the name, parameters and secrets of the first.
type SnapshotRequest struct {
	api.CSISnapshotCreateRequest
	Group bool
}

// NewSnapshotViews shows each member of the snapshot.
func NewSnapshotViews(s model.State, snap *model.Snapshot) (views []*SnapshotView) {
	for _, m := range snap.Members {
		v := viewFound(snap.Key.Plugin, model.FoundSnapshot{Member: m, GroupID: snap.GroupID, Ready: snap.Ready && snap.Removal == nil})
		v.Namespace = snap.Namespace
		if !snap.Foreign {
			v.Name, v.Parameters, v.MadeBy, v.CreateTime = snap.Key.Name, snap.Parameters, "user", cmp.Or(v.CreateTime, snap.Asked.Unix())
		}
		if snap.Series != "" {
			v.MadeBy = "schedule"
		}
		if snap.Failure != nil && snap.Removal != nil {
			v.Waits = append(v.Waits, *snap.Failure)
		}
		if why := snapshot.Wait(s, snap); why != nil {
			v.Waits = append(v.Waits, *why)
		}
		switch {
		case snap.Removal != nil:
			v.State = "deleting"
		case snap.Failure != nil:
			v.State = "failed"
		case !snap.IsCut():
			v.State = "cutting"
		}
		views = append(views, v)
	}
	return views
}

// NewForeignSnapshotView shows a snapshot that only its plugin knows.
func NewForeignSnapshotView(s model.State, plugin model.PluginID, found model.FoundSnapshot) *SnapshotView {
	for v := range s.HandleVolumes(model.Handle{Plugin: plugin, External: found.Source}) {
		found.Volume = v.Key.ID
	}
	return viewFound(plugin, found)
}

func viewFound(plugin model.PluginID, found model.FoundSnapshot) *SnapshotView {
	v := &SnapshotView{State: "processing", GroupID: found.GroupID, Topologies: viewTopologies(found.Topologies), CSISnapshot: api.CSISnapshot{
		ID: found.ID, PluginID: string(plugin), SourceVolumeID: found.Volume, ExternalSourceVolumeID: string(found.Source),
		SizeBytes: found.Bytes, IsReady: found.Ready,
	}}
	if !found.Cut.IsZero() {
		v.CreateTime = found.Cut.Unix()
	}
	if found.Ready {
		v.State = "ready"
	}
	return v
}

// ScheduleView is a volume's schedule of snapshots, and how it has been kept. A time is zero if there is none.
type ScheduleView struct {
	Cron string
	Keep int
	// Next is in the past while a run is overdue.
	Next       time.Time
	Missed     int
	LastMissed time.Time
	Failed     int
	LastFailed time.Time
	Failure    *problem.Problem
}

// addSnapshots lists the storage's snapshots, oldest first, and the volume's schedule.
func (v *VolumeView) addSnapshots(s model.State, volume *model.Volume) {
	for _, snap := range slices.SortedFunc(s.HandleSnapshots(volume.Handle()), func(a, b *model.Snapshot) int { return a.Asked.Compare(b.Asked) }) {
		for _, member := range NewSnapshotViews(s, snap) {
			if member.ExternalSourceVolumeID == v.ExternalID && member.Namespace == v.Namespace {
				v.Snapshots = append(v.Snapshots, member)
			}
		}
	}
	if volume.Spec.Schedule.Cron == "" {
		return
	}
	runs := cmp.Or(s.Runs(volume.Key), &model.Runs{})
	v.Schedule = &ScheduleView{
		Cron: volume.Spec.Schedule.Cron, Keep: volume.Spec.Schedule.Keep, Next: runs.Next,
		Missed: runs.Missed, LastMissed: runs.LastMissed, Failed: runs.Failed, LastFailed: runs.LastFailed, Failure: runs.Failure,
	}
}

// ExternalVolumesView is a page of the storage that a plugin lists.
type ExternalVolumesView struct {
	api.CSIVolumeListExternalResponse
	// Warnings holds one remark a line.
	Warnings string
}

// NewExternalVolumeView shows storage as its plugin lists it.
func NewExternalVolumeView(found model.FoundVolume) *api.CSIVolumeExternalStub {
	return &api.CSIVolumeExternalStub{
		ExternalID: string(found.External), CapacityBytes: found.Bytes, VolumeContext: found.Context,
		CloneID: found.Source.Clone, SnapshotID: found.Source.Snapshot, PublishedExternalNodeIDs: found.CSINodes,
	}
}
