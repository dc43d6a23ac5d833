package strict

import (
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

// features judges the form of the requests that [Settings.boasts] gates.
func (v *verdict) features() {
	s := v.call.Settings
	switch req := v.call.Request.(type) {
	case *csi.CreateSnapshotRequest:
		v.flagIf(req.GetName() == "" || req.GetSourceVolumeId() == "", "C47", Binding, "the name or source_volume_id is empty")
		v.flagIf(req.GetAccessibilityRequirements() != nil && !s.SnapshotTopology,
			"C49", Binding, "accessibility_requirements is present without SNAPSHOT_ACCESSIBILITY_CONSTRAINTS")
	case *csi.CreateVolumeGroupSnapshotRequest:
		v.flagIf(req.GetName() == "" || len(req.GetSourceVolumeIds()) == 0, "C48", Binding, "the name or source_volume_ids is empty")
	case *csi.DeleteSnapshotRequest:
		v.flagIf(req.GetSnapshotId() == "", "C13", Binding, "snapshot_id is empty")
	case groupRequest:
		v.flagIf(req.GetGroupSnapshotId() == "" || len(req.GetSnapshotIds()) == 0, "C48", Binding, "group_snapshot_id or snapshot_ids is empty")
	case *csi.ControllerExpandVolumeRequest:
		least, limit := req.GetCapacityRange().GetRequiredBytes(), req.GetCapacityRange().GetLimitBytes()
		v.flagIf(least < 0 || limit < 0 || least == 0 && limit == 0 || 0 < limit && limit < least, "C35", Binding, "capacity_range is %d to %d", least, limit)
	case *csi.ControllerModifyVolumeRequest:
		v.flagIf(len(req.GetMutableParameters()) == 0, "C46", Binding, "mutable_parameters is empty")
	case interface{ GetVolumePath() string }:
		v.flagIf(!filepath.IsAbs(req.GetVolumePath()), "C16", Binding, "volume_path %q is not absolute", req.GetVolumePath())
		v.flagIf(s.NoStage && stagingOf(v.call.Request) != "", "C5", Binding, "staging_target_path is set without STAGE_UNSTAGE_VOLUME")
	}
}

// groupRequest is the get or delete of a group snapshot.
type groupRequest interface {
	GetGroupSnapshotId() string
	GetSnapshotIds() []string
}

// growth is what the orchestrator has been told about a volume's size.
type growth struct {
	size    int64 // zero if unknown
	owed    bool  // a node expansion, which has not been tried
	skipped *Call // a writable publish since it has been owed
}

func (h *hearing) features() {
	switch req := h.call.Request.(type) {
	case *csi.CreateVolumeRequest:
		h.restoring(req)
	case *csi.ControllerExpandVolumeRequest:
		// A repeat finds the volume grown, whatever has used it since.
		repeat := h.volume.size >= req.GetCapacityRange().GetRequiredBytes() && h.volume.size > 0
		h.flagIf(h.call.Settings.Expand == ExpandOffline && len(h.volume.steps) > 0 && !repeat, "C44", Binding, "the volume is in use, and expansion is OFFLINE")
	case *csi.NodeExpandVolumeRequest:
		h.flagIf(!h.isUpAt(req.GetVolumePath()), "C45", Binding, "the volume is not staged or published at %s", req.GetVolumePath())
		early := h.volume.size > 0 && req.GetCapacityRange().GetRequiredBytes() > h.volume.size
		h.flagIf(early && h.call.Settings.boasts(Controller, Expand), "C45", Binding, "the controller has not grown the volume to that size")
	case *csi.NodeUnstageVolumeRequest, *csi.NodeUnpublishVolumeRequest:
		last := h.call.RPC == Unstage || h.call.Settings.NoStage
		h.flagIf(last && h.volume.skipped != nil && h.volume.skipped.Process.NodeID == h.place.node,
			"C45", Practice, "the volume was mounted and used without the node expansion that it is owed")
	case *csi.NodeGetVolumeStatsRequest:
		// A sample need not be ordered against an undo, so any path that has been up will do.
		h.flagIf(!h.mounted[[2]string{h.call.VolumeID, req.GetVolumePath()}], "C50", Binding, "the volume was never staged or published at %s", req.GetVolumePath())
	case *csi.CreateSnapshotRequest, *csi.CreateVolumeGroupSnapshotRequest:
		if earlier := h.volume.create; earlier != nil {
			h.flagIf(!sameButForSecrets(earlier.Request, req), "C47", Recommended, "it differs from the request that it repeats")
		}
	case *csi.DeleteSnapshotRequest:
		group := h.snapshots[req.GetSnapshotId()].GetGroupSnapshotId()
		h.flagIf(group != "", "C48", Binding, "the snapshot is a member of %s", group)
	case groupRequest:
		for id, s := range h.snapshots {
			h.flagIf(s.GetGroupSnapshotId() == req.GetGroupSnapshotId() && !slices.Contains(req.GetSnapshotIds(), id), "C48", Binding, "snapshot_ids lacks %s", id)
		}
	}
}

func (h *hearing) isUpAt(path string) bool {
	for p, s := range h.volume.steps {
		if p.node == h.call.Process.NodeID && p.level > attachment && s.success != nil && (p.target == path || stagingOf(s.success.Request) == path) {
			return true
		}
	}
	return false
}

func (h *hearing) restoring(req *csi.CreateVolumeRequest) {
	s := h.snapshots[req.GetVolumeContentSource().GetSnapshot().GetSnapshotId()]
	if s == nil {
		return
	}
	h.flagIf(!s.GetReadyToUse(), "C36", Binding, "the snapshot is not ready")
	r := req.GetCapacityRange()
	h.flagIf(r != nil && max(r.GetRequiredBytes(), r.GetLimitBytes()) < s.GetSizeBytes(), "C36", Binding, "the snapshot has %d bytes", s.GetSizeBytes())
	wanted := slices.Concat(req.GetAccessibilityRequirements().GetRequisite(), req.GetAccessibilityRequirements().GetPreferred())
	within := slices.ContainsFunc(s.GetAccessibleTopology(), func(t *csi.Topology) bool { return reaches(wanted, t.GetSegments()) })
	h.flagIf(len(s.GetAccessibleTopology()) > 0 && !within, "C49", Binding, "accessibility_requirements has none of the snapshot's topologies")
}

// beginFeature and answerFeature follow snapshots and sizes. A snapshot's account keeps its
// create until that is ready, refused or deleted.
func (l *ledger) beginFeature(c *Call) {
	switch a := l.account(c.subject()); c.RPC {
	case CreateSnapshot, CreateGroupSnapshot:
		if !a.exists && a.create == nil {
			a.create = c
		}
	case NodeExpand:
		a.owed, a.skipped = false, nil
	default:
	}
}

func (l *ledger) answerFeature(c *Call) {
	a := l.account(c.subject())
	if paged, ok := c.Response.(interface{ GetNextToken() string }); ok {
		l.tokens[paged.GetNextToken()] = true
	}
	switch reply := c.Response.(type) {
	case *csi.CreateVolumeResponse:
		a.size = max(a.size, reply.GetVolume().GetCapacityBytes())
	case *csi.ControllerExpandVolumeResponse:
		a.owed = a.owed || reply.GetNodeExpansionRequired() && reply.GetCapacityBytes() > a.size
		a.size, a.refused = reply.GetCapacityBytes(), nil
	case *csi.ControllerModifyVolumeResponse:
		a.refused = nil
	case *csi.NodeStageVolumeResponse:
		l.mounted[[2]string{c.VolumeID, stagingOf(c.Request)}] = true
	case *csi.NodePublishVolumeResponse:
		l.mounted[[2]string{c.VolumeID, targetOf(c.Request)}] = true
		if a.owed && writes(c) && !a.steps[place{publication, c.Process.NodeID, targetOf(c.Request)}].isUp() {
			a.skipped = c
		}
	case *csi.CreateSnapshotResponse:
		l.told(reply.GetSnapshot())
		a.settle(reply.GetSnapshot().GetReadyToUse())
	case *csi.CreateVolumeGroupSnapshotResponse:
		l.told(reply.GetGroupSnapshot().GetSnapshots()...)
		a.settle(reply.GetGroupSnapshot().GetReadyToUse())
	case *csi.GetVolumeGroupSnapshotResponse:
		l.told(reply.GetGroupSnapshot().GetSnapshots()...)
	case *csi.ListSnapshotsResponse:
		for _, e := range reply.GetEntries() {
			l.told(e.GetSnapshot())
		}
	case *csi.DeleteSnapshotResponse, *csi.DeleteVolumeGroupSnapshotResponse:
		delete(l.accounts, c.subject())
		for id, s := range l.snapshots {
			if id == c.SnapshotID || s.GetGroupSnapshotId() == c.SnapshotID {
				delete(l.snapshots, id)
			}
		}
	}
}

func (s *step) isUp() bool { return s != nil && s.wasUp }

func (a *account) settle(ready bool) {
	if ready {
		a.exists, a.create = true, nil
	}
}

// told notes snapshots from a reply. One that has been ready stays so, however replies cross.
func (l *ledger) told(snapshots ...*csi.Snapshot) {
	for _, s := range snapshots {
		if !l.snapshots[s.GetSnapshotId()].GetReadyToUse() {
			l.snapshots[s.GetSnapshotId()] = s
		}
	}
}

// mustChange reports whether C52 forbids repeating a failed call of a feature.
func mustChange(c *Call) bool {
	return slices.Contains(map[RPC][]codes.Code{
		Expand:              {codes.OutOfRange},
		NodeExpand:          {codes.OutOfRange, codes.FailedPrecondition},
		CreateSnapshot:      {codes.AlreadyExists},
		CreateGroupSnapshot: {codes.AlreadyExists, codes.FailedPrecondition},
	}[c.RPC], c.Code)
}

// scopeOf is like placeOf, and places the calls that change a volume without being a step.
func scopeOf(c *Call) place {
	switch c.RPC {
	case Expand, Modify:
		return place{level: attachment}
	case NodeExpand:
		return place{level: staging, node: c.Process.NodeID}
	default:
		p, _ := placeOf(c)
		return p
	}
}

// withoutGroup drops the mount group, which means nothing to a controller.
func withoutGroup(c *csi.VolumeCapability) *csi.VolumeCapability {
	c = proto.CloneOf(c)
	if mount := c.GetMount(); mount != nil {
		mount.VolumeMountGroup = ""
	}
	return c
}

// leakedSnapshots lists those that a create made, and of which no reply has told.
func (b *Backend) leakedSnapshots(l *ledger) ([]Leak, error) {
	all, err := b.Snapshots()
	var leaks []Leak
	for _, s := range all {
		asked := s.Asked > 0 || l.account(snapshotSubject+s.ID).create != nil
		if asked && l.snapshots[s.ID] == nil {
			leaks = append(leaks, Leak{"snapshot", s.SourceID, s.Name})
		}
	}
	return leaks, err
}
