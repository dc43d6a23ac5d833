package local

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/berth-project/berth/internal/plugin/service"
)

func (t set) snapshots() []*csi.Snapshot {
	var all []*csi.Snapshot
	for i, m := range t.Members {
		s := &csi.Snapshot{
			SnapshotId: t.memberID(i), SourceVolumeId: string(m.Source), SizeBytes: m.Size, ReadyToUse: true,
			CreationTime: timestamppb.New(t.Created),
		}
		if t.isGroup() {
			s.GroupSnapshotId = string(t.id)
		}
		all = append(all, s)
	}
	return all
}

// CreateSnapshot goes on when its caller gives up, so that a repeat finds a long copy done.
func (c *controller) CreateSnapshot(_ context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	err := cmp.Or(service.Required("name", req.GetName()), service.Required("source_volume_id", req.GetSourceVolumeId()), noParameters(req.GetParameters()))
	if err != nil {
		return nil, err
	}
	t, err := c.store.ensureSet(singlePrefix, req.GetName(), []string{req.GetSourceVolumeId()})
	if err != nil {
		return nil, err
	}
	return &csi.CreateSnapshotResponse{Snapshot: t.snapshots()[0]}, nil
}

func (c *controller) DeleteSnapshot(_ context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	id := req.GetSnapshotId()
	if err := service.Required("snapshot_id", id); err != nil {
		return nil, err
	}
	if strings.HasPrefix(id, singlePrefix) {
		return &csi.DeleteSnapshotResponse{}, c.store.removeSet(service.VolumeID(id))
	}
	t, _, err := c.store.getSnapshot(id)
	if status.Code(err) == codes.NotFound {
		return &csi.DeleteSnapshotResponse{}, nil
	}
	return nil, cmp.Or(err, status.Errorf(codes.InvalidArgument, "snapshot %s is a member of %s: delete the group", id, t.id))
}

func (*controller) GroupControllerGetCapabilities(context.Context, *csi.GroupControllerGetCapabilitiesRequest) (*csi.GroupControllerGetCapabilitiesResponse, error) {
	return &csi.GroupControllerGetCapabilitiesResponse{Capabilities: []*csi.GroupControllerServiceCapability{{
		Type: &csi.GroupControllerServiceCapability_Rpc{Rpc: &csi.GroupControllerServiceCapability_RPC{
			Type: csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT,
		}},
	}}}, nil
}

func (t set) group() *csi.VolumeGroupSnapshot {
	return &csi.VolumeGroupSnapshot{GroupSnapshotId: string(t.id), Snapshots: t.snapshots(), CreationTime: timestamppb.New(t.Created), ReadyToUse: true}
}

func (c *controller) CreateVolumeGroupSnapshot(_ context.Context, req *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
	sources := req.GetSourceVolumeIds()
	err := cmp.Or(service.Required("name", req.GetName()), service.Required("source_volume_ids", strings.Join(sources, "")), noParameters(req.GetParameters()))
	if err != nil {
		return nil, err
	}
	t, err := c.store.ensureSet(groupPrefix, req.GetName(), sources)
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeGroupSnapshotResponse{GroupSnapshot: t.group()}, nil
}

func (c *controller) GetVolumeGroupSnapshot(_ context.Context, req *csi.GetVolumeGroupSnapshotRequest) (*csi.GetVolumeGroupSnapshotResponse, error) {
	t, err := c.group(req.GetGroupSnapshotId(), req.GetSnapshotIds())
	if err != nil {
		return nil, err
	}
	return &csi.GetVolumeGroupSnapshotResponse{GroupSnapshot: t.group()}, nil
}

func (c *controller) DeleteVolumeGroupSnapshot(_ context.Context, req *csi.DeleteVolumeGroupSnapshotRequest) (*csi.DeleteVolumeGroupSnapshotResponse, error) {
	id := req.GetGroupSnapshotId()
	if _, err := c.group(id, req.GetSnapshotIds()); err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	if !strings.HasPrefix(id, groupPrefix) {
		return &csi.DeleteVolumeGroupSnapshotResponse{}, nil
	}
	return &csi.DeleteVolumeGroupSnapshotResponse{}, c.store.removeSet(service.VolumeID(id))
}

// group returns a group snapshot, if the caller knows its members (CSI, DeleteVolumeGroupSnapshot).
func (c *controller) group(id string, members []string) (set, error) {
	if !strings.HasPrefix(id, groupPrefix) {
		return set{}, cmp.Or(service.Required("group_snapshot_id", id), errNoSnapshot(id))
	}
	t, err := c.store.getSet(service.VolumeID(id))
	if err != nil {
		return set{}, err
	}
	matches := len(members) == len(t.Members)
	for i := range t.Members {
		matches = matches && slices.Contains(members, t.memberID(i))
	}
	if !matches {
		return set{}, status.Errorf(codes.InvalidArgument, "snapshot_ids must list exactly the %d members of %s", len(t.Members), id)
	}
	return t, nil
}
