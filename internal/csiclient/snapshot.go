package csiclient

import (
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func (c *Client) describeGroups(ctx context.Context, info *model.PluginInfo) *problem.Problem {
	reply, err := csi.NewGroupControllerClient(c.conn).GroupControllerGetCapabilities(ctx, &csi.GroupControllerGetCapabilitiesRequest{})
	if err != nil && status.Code(err) != codes.Unimplemented {
		return unhealthy("GroupControllerGetCapabilities", err)
	}
	info.GroupSnapshots = slices.ContainsFunc(reply.GetCapabilities(), func(c *csi.GroupControllerServiceCapability) bool {
		return c.GetRpc().GetType() == csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT
	})
	return nil
}

// snapshot answers with one snapshot for each member, in their order.
func (c *Client) snapshot(ctx context.Context, snap *model.Snapshot) (model.Reply, *problem.Problem) {
	if snap.Group {
		return c.snapshotGroup(ctx, snap)
	}
	reply, err := c.controller.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{
		Name: snap.Key.Name, SourceVolumeId: string(snap.Members[0].Source), Parameters: snap.Parameters, Secrets: snap.Secrets,
	})
	if err != nil {
		return model.Reply{}, snapshotFailure(err, snap, codes.ResourceExhausted)
	}
	if reply.GetSnapshot().GetSnapshotId() == "" {
		return model.Reply{}, problem.New(problem.PluginFailed, "the plugin answered without a snapshot ID")
	}
	return model.Reply{Snapshots: []model.FoundSnapshot{foundSnapshot(reply.GetSnapshot())}}, nil
}

func (c *Client) snapshotGroup(ctx context.Context, snap *model.Snapshot) (model.Reply, *problem.Problem) {
	request := &csi.CreateVolumeGroupSnapshotRequest{Name: snap.Key.Name, Parameters: snap.Parameters, Secrets: snap.Secrets}
	for _, m := range snap.Members {
		request.SourceVolumeIds = append(request.SourceVolumeIds, string(m.Source))
	}
	reply, err := csi.NewGroupControllerClient(c.conn).CreateVolumeGroupSnapshot(ctx, request)
	if err != nil {
		return model.Reply{}, snapshotFailure(err, snap, codes.FailedPrecondition)
	}
	group := reply.GetGroupSnapshot()
	var members []model.FoundSnapshot
	for _, source := range request.GetSourceVolumeIds() {
		i := slices.IndexFunc(group.GetSnapshots(), func(s *csi.Snapshot) bool { return s.GetSourceVolumeId() == source && s.GetSnapshotId() != "" })
		if i < 0 || group.GetGroupSnapshotId() == "" {
			return model.Reply{}, problem.New(problem.PluginFailed, "the plugin answered without the group's ID, or without a snapshot of %q", source)
		}
		member := foundSnapshot(group.GetSnapshots()[i])
		member.GroupID, member.Ready = group.GetGroupSnapshotId(), group.GetReadyToUse()
		members = append(members, member)
	}
	return model.Reply{Snapshots: members}, nil
}

// snapshotFailure tells apart the answers that rule the snapshot out: a plugin that held a good
// one would have returned it. Each of the two creates has one more such code (CSI, their Errors).
// NOT_FOUND is not among them: the source may be gone, and the snapshot all that is left of it.
func snapshotFailure(err error, snap *model.Snapshot, alsoFinal codes.Code) *problem.Problem {
	if !slices.Contains([]codes.Code{codes.InvalidArgument, codes.AlreadyExists, codes.OutOfRange, alsoFinal}, status.Code(err)) {
		return failure(model.StepSnapshot, err, snap.Secrets, nil)
	}
	p := problem.New(problem.SnapshotFailed, "the plugin cannot make it")
	p.PluginSaid = words(err, snap.Secrets, nil)
	return p
}

func (c *Client) deleteSnapshot(ctx context.Context, snap *model.Snapshot) *problem.Problem {
	var err error
	if snap.GroupID == "" {
		_, err = c.controller.DeleteSnapshot(ctx, &csi.DeleteSnapshotRequest{SnapshotId: snap.Members[0].ID, Secrets: snap.Secrets})
	} else {
		request := &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: snap.GroupID, Secrets: snap.Secrets}
		for _, m := range snap.Members {
			request.SnapshotIds = append(request.SnapshotIds, m.ID)
		}
		_, err = csi.NewGroupControllerClient(c.conn).DeleteVolumeGroupSnapshot(ctx, request)
	}
	return failure(model.StepDeleteSnapshot, err, snap.Secrets, nil)
}

func foundSnapshot(s *csi.Snapshot) model.FoundSnapshot {
	found := model.FoundSnapshot{
		Member:  model.Member{ID: s.GetSnapshotId(), Source: model.ExternalID(s.GetSourceVolumeId()), Bytes: s.GetSizeBytes()},
		GroupID: s.GetGroupSnapshotId(), Ready: s.GetReadyToUse(),
	}
	if s.GetCreationTime().IsValid() {
		found.Cut = s.GetCreationTime().AsTime()
	}
	for _, place := range s.GetAccessibleTopology() {
		found.Topologies = append(found.Topologies, place.GetSegments())
	}
	return found
}

func (c *Client) listSnapshots(ctx context.Context, inquiry model.Inquiry) (model.Reply, *problem.Problem) {
	found, err := allPages(func(token string) (found []model.FoundSnapshot, next string, err error) {
		page, err := c.controller.ListSnapshots(ctx, &csi.ListSnapshotsRequest{
			MaxEntries: listingPage, StartingToken: token, SnapshotId: inquiry.SnapshotID, Secrets: inquiry.Secrets,
		})
		for _, entry := range page.GetEntries() {
			found = append(found, foundSnapshot(entry.GetSnapshot()))
		}
		return found, page.GetNextToken(), err
	})
	return model.Reply{Snapshots: found}, failure(model.StepListSnapshots, err, inquiry.Secrets, nil)
}

func (c *Client) listVolumes(ctx context.Context) (model.Reply, *problem.Problem) {
	found, err := allPages(func(token string) (found []model.FoundVolume, next string, err error) {
		page, err := c.controller.ListVolumes(ctx, &csi.ListVolumesRequest{MaxEntries: listingPage, StartingToken: token})
		for _, entry := range page.GetEntries() {
			v, source := entry.GetVolume(), entry.GetVolume().GetContentSource()
			found = append(found, model.FoundVolume{
				External: model.ExternalID(v.GetVolumeId()), Bytes: v.GetCapacityBytes(), Context: v.GetVolumeContext(),
				Source:   model.Source{Snapshot: source.GetSnapshot().GetSnapshotId(), Clone: source.GetVolume().GetVolumeId()},
				CSINodes: entry.GetStatus().GetPublishedNodeIds(),
			})
		}
		return found, page.GetNextToken(), err
	})
	return model.Reply{Volumes: found}, failure(model.StepListVolumes, err, nil, nil)
}

const (
	listingPage     = 500
	listingRestarts = 3
)

// allPages reads a listing to its end, or until it goes round in a circle. A token that has
// expired starts it again (CSI, ListSnapshots Errors).
func allPages[T any](page func(token string) ([]T, string, error)) (all []T, err error) {
	seen := map[string]bool{}
	for token, restarts := "", 0; !seen[token]; {
		seen[token] = true
		entries, next, err := page(token)
		switch {
		case status.Code(err) == codes.Aborted && restarts < listingRestarts:
			all, seen, token, restarts = nil, map[string]bool{}, "", restarts+1
		case err != nil:
			return nil, err
		default:
			all, token = append(all, entries...), next
		}
	}
	return all, nil
}
