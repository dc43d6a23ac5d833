package strict_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func (r *rig) snapshot() *csi.CreateSnapshotRequest {
	return &csi.CreateSnapshotRequest{Name: "cut", SourceVolumeId: r.id}
}

func (r *rig) restore() createRequest {
	return changed(r.create(), func(q createRequest) {
		q.Name, q.VolumeContentSource = "copy", &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{
			Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: strict.SnapshotID("cut")},
		}}
	})
}

func (r *rig) expand() *csi.ControllerExpandVolumeRequest {
	return &csi.ControllerExpandVolumeRequest{VolumeId: r.id, CapacityRange: &csi.CapacityRange{RequiredBytes: 1 << 30}}
}

func (r *rig) nodeExpand() *csi.NodeExpandVolumeRequest {
	return &csi.NodeExpandVolumeRequest{VolumeId: r.id, VolumePath: r.path("target"), CapacityRange: r.expand().GetCapacityRange()}
}

func (r *rig) stats() *csi.NodeGetVolumeStatsResponse {
	reply, err := csi.NewNodeClient(r.conn).NodeGetVolumeStats(r.t.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: r.id, VolumePath: r.path("target")})
	require.NoError(r.t, err)
	return reply
}

func TestASnapshotBecomesReadyAndIsRestored(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{Snapshots: true, UnreadyCalls: 1})
	r.run(strict.Create, strict.Create)
	require.NoError(t, os.WriteFile(filepath.Join(r.Files(r.id), "f"), []byte("then"), 0o640))
	r.inject(strict.Fault{RPC: strict.CreateSnapshot, Times: 1, When: strict.After, Code: codes.Unavailable})
	r.expect(codes.Unavailable, r.snapshot())
	require.Equal(t, []string{"snapshot"}, r.leaks())
	r.expect(codes.Unavailable, changed(r.restore(), func(q createRequest) { q.Name = "early" }))
	r.expect(codes.OK, r.snapshot())
	r.run(strict.Delete, strict.Delete)
	content, err := os.ReadFile(filepath.Join(r.Files(r.created(r.restore()).GetVolumeId()), "f"))
	require.NoError(t, err)
	require.Equal(t, "then", string(content))
	r.expect(codes.OK, &csi.DeleteSnapshotRequest{SnapshotId: strict.SnapshotID("cut")})
	left, err := r.Snapshots()
	require.NoError(t, err)
	require.Empty(t, left)
	require.NoError(t, r.Verify())
}

func TestGrowthShowsInTheStatsOnceTheNodeHasExpanded(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	for _, s := range []strict.Settings{{}, {Filesystems: true}} {
		s.Expand, s.NodeExpand, s.Stats, s.MountGroup = strict.ExpandOnline, strict.NodeMustExpand, true, true
		r := newRig(t, s)
		r.capability.GetMount().FsType = "xfs"
		r.run(strict.Create, strict.Attach)
		r.capability.GetMount().VolumeMountGroup = "77"
		r.run(strict.Stage, strict.Publish)
		require.Equal(t, []uint32{0o2775, 0, 77}, modeAndOwner(t, r.path("target")))
		r.expect(codes.OK, r.expand())
		require.Less(t, r.stats().GetUsage()[0].GetTotal(), int64(400<<20))
		r.expect(codes.OK, r.nodeExpand())
		require.Greater(t, r.stats().GetUsage()[0].GetTotal(), int64(900<<20))
		r.run(strict.Unpublish, strict.Delete)
		require.NoError(t, r.Verify())
	}
}

func TestHealthIsReportedInBothWays(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{NodeCondition: true, ListHealth: true})
	r.run(strict.Create, strict.Publish)
	r.inject(strict.DeadBackEnd())
	require.NoError(t, r.SetHealth(r.id, strict.Ailment{Type: strict.UnknownHealth, Message: "odd"}))
	require.Equal(t, "\x12\x07\x08\x01\x12\x03odd", string(r.stats().ProtoReflect().GetUnknown()))
	list, err := csi.NewControllerClient(r.controller).ControllerListVolumeHealth(t.Context(), &csi.ControllerListVolumeHealthRequest{})
	require.NoError(t, err)
	require.Equal(t, strict.UnknownHealth, list.GetEntries()[0].GetHealthStatuses()[0].GetStatus())
	r.expect(codes.Internal, r.unpublish())
	require.Empty(t, r.breaches())
}

func TestBreachesOfTheLaterLife(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	all := strict.Settings{
		Snapshots: true, GroupSnapshots: true, UnreadyCalls: 1, Topology: true, SnapshotTopology: true,
		Expand: strict.ExpandOffline, NodeExpand: strict.NodeMustExpand, Modify: true, Stats: true,
	}
	for want, commit := range map[string]func(*rig){
		"C36 binding": func(r *rig) { r.try(r.snapshot()); r.try(r.restore()) },
		"C44 binding": func(r *rig) { r.try(r.attach()); r.expect(codes.FailedPrecondition, r.expand()) },
		"C45 binding": func(r *rig) { r.try(r.expand()); r.expect(codes.NotFound, r.nodeExpand()) },
		"C45 P":       func(r *rig) { r.try(r.expand()); r.run(strict.Attach, strict.Unstage) },
		"C46 binding": func(r *rig) { r.try(&csi.ControllerModifyVolumeRequest{VolumeId: r.id}) },
		"C47 S": func(r *rig) {
			r.try(r.snapshot())
			r.try(changed(r.snapshot(), func(q *csi.CreateSnapshotRequest) { q.Parameters = map[string]string{"a": "b"} }))
		},
		"C48 binding": func(r *rig) {
			r.expect(codes.OK, &csi.CreateVolumeGroupSnapshotRequest{Name: "all", SourceVolumeIds: []string{r.id}})
			members, err := r.Snapshots()
			require.NoError(r.t, err)
			r.expect(codes.InvalidArgument, &csi.DeleteSnapshotRequest{SnapshotId: members[0].ID})
			r.expect(codes.OK, &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: members[0].GroupID, SnapshotIds: []string{members[0].ID}})
		},
		"C49 binding": func(r *rig) {
			req := r.snapshot()
			req.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: []*csi.Topology{{Segments: map[string]string{strict.TopologyKey: "n1"}}}}
			r.try(req)
			r.try(req)
			r.try(r.restore())
		},
		"C50 binding": func(r *rig) { r.try(&csi.NodeGetVolumeStatsRequest{VolumeId: r.id, VolumePath: r.path("target")}) },
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, all)
			r.run(strict.Create, strict.Create)
			commit(r)
			require.Equal(t, []string{want}, r.breaches())
		})
	}
}
