package server

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// assignment is all of the state that the node may know.
func assignment(state model.State, node model.NodeID) wire.Assignment {
	all := wire.Assignment{Index: state.Index, Enforced: state.Access().Enforced}
	for a := range state.NodeAllocs(node) {
		spec := state.Spec(a.Job, a.JobVersion)
		all.Allocs = append(all.Allocs, wire.AssignedAlloc{
			Alloc: a, JobName: spec.Name, JobType: spec.Type, Group: spec.Group(a.Group), Released: state.Status(a.ID).Released,
			Rushed: a.Stop && (a.Rushed || state.Job(a.Job) != nil && state.Job(a.Job).Rushed),
		})
	}
	for at := range state.NodeAttachments(node) {
		if at.Phase != model.Attached && !at.Unwanted() {
			continue
		}
		assigned := wire.AssignedAttachment{Attachment: at, Guard: state.Guard(at.Handle)}
		for v := range state.HandleVolumes(at.Handle) {
			assigned.Made = assigned.Made || v.Storage.Made
			if own := v.Spec.Ownership; own != (model.Ownership{}) && (v.Key == at.Volume || assigned.Ownership == model.Ownership{}) {
				assigned.Ownership = own
			}
		}
		all.Attachments = append(all.Attachments, assigned)
	}
	for _, a := range all.Allocs {
		for _, plugin := range a.Group.Plugins() {
			if !a.Released && state.Attached(plugin.ID) {
				all.Needed = append(all.Needed, plugin.ID)
			}
		}
	}
	return all
}

// sameAssignment compares records by identity, which a state keeps until they change.
func sameAssignment(a, b wire.Assignment) bool {
	return a.Enforced == b.Enforced && slices.Equal(a.Allocs, b.Allocs) && slices.Equal(a.Attachments, b.Attachments) && slices.Equal(a.Needed, b.Needed)
}
