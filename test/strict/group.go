package strict

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A group snapshot is no more than the snapshots that carry its ID.

func groupCapabilities() *csi.GroupControllerGetCapabilitiesResponse {
	return &csi.GroupControllerGetCapabilitiesResponse{Capabilities: []*csi.GroupControllerServiceCapability{{
		Type: &csi.GroupControllerServiceCapability_Rpc{Rpc: &csi.GroupControllerServiceCapability_RPC{
			Type: csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT,
		}},
	}}}
}

func groupOf(members []Snapshot) *csi.VolumeGroupSnapshot {
	group := &csi.VolumeGroupSnapshot{ReadyToUse: true}
	for _, s := range members {
		m := s.message()
		group.GroupSnapshotId, group.CreationTime = s.GroupID, m.GetCreationTime()
		group.Snapshots, group.ReadyToUse = append(group.Snapshots, m), group.GetReadyToUse() && !s.Unready
	}
	return group
}

func (op *operation) members() ([]Snapshot, error) {
	all, err := op.Snapshots()
	return slices.DeleteFunc(all, func(s Snapshot) bool { return s.GroupID != op.call.SnapshotID }), err
}

// namedMembers refuses a list that leaves a member out. It may name more, which an
// interrupted delete has taken.
func (op *operation) namedMembers(ids []string) ([]Snapshot, error) {
	members, err := op.members()
	for _, s := range members {
		if !slices.Contains(ids, s.ID) {
			return nil, status.Errorf(codes.InvalidArgument, "snapshot_ids lacks the member %s", s.ID)
		}
	}
	return members, err
}

func (op *operation) createGroup(req *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
	earlier, err := op.members()
	if err != nil {
		return nil, err
	}
	sources := req.GetSourceVolumeIds()
	whole := len(earlier) == len(sources)
	if slices.ContainsFunc(earlier, func(s Snapshot) bool { return !slices.Contains(sources, s.SourceID) }) {
		return nil, status.Errorf(codes.AlreadyExists, "group snapshot %q exists, and is of other volumes", req.GetName())
	}
	for _, id := range sources {
		if _, err := op.Volume(id); err != nil && !whole {
			return nil, err
		}
	}
	var members []Snapshot
	for _, id := range sources {
		s, err := op.take(Snapshot{
			ID: SnapshotID(req.GetName() + "\x00" + id), Name: req.GetName(), SourceID: id, GroupID: op.call.SnapshotID, Parameters: req.GetParameters(),
		})
		if err != nil {
			return nil, err
		}
		members = append(members, s)
	}
	return &csi.CreateVolumeGroupSnapshotResponse{GroupSnapshot: groupOf(members)}, nil
}

func (op *operation) deleteGroup(req *csi.DeleteVolumeGroupSnapshotRequest) error {
	members, err := op.namedMembers(req.GetSnapshotIds())
	if err != nil || op.pretends() {
		return err
	}
	for _, s := range members {
		if err := op.RemoveSnapshot(s.ID); err != nil {
			return err
		}
	}
	return nil
}
