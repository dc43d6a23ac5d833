package strict

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// The methods of a volume's later life.
const (
	CreateSnapshot      RPC = "CreateSnapshot"
	DeleteSnapshot      RPC = "DeleteSnapshot"
	ListSnapshots       RPC = "ListSnapshots"
	GroupCapabilities   RPC = "GroupControllerGetCapabilities"
	CreateGroupSnapshot RPC = "CreateVolumeGroupSnapshot"
	DeleteGroupSnapshot RPC = "DeleteVolumeGroupSnapshot"
	GetGroupSnapshot    RPC = "GetVolumeGroupSnapshot"
	Expand              RPC = "ControllerExpandVolume"
	NodeExpand          RPC = "NodeExpandVolume"
	Modify              RPC = "ControllerModifyVolume"
	Get                 RPC = "ControllerGetVolume"
	Capacity            RPC = "GetCapacity"
	Stats               RPC = "NodeGetVolumeStats"
	NodeHealth          RPC = "NodeGetVolumeHealth"
	StorageHealth       RPC = "NodeGetStorageHealth"
	ControllerHealth    RPC = "ControllerGetVolumeHealth"
	ListHealth          RPC = "ControllerListVolumeHealth"
)

// observes reports whether the RPC only looks. Such a call takes no lock.
func (rpc RPC) observes() bool {
	return slices.Contains([]RPC{List, ListSnapshots, GetGroupSnapshot, Get, Capacity, Stats, NodeHealth, StorageHealth, ControllerHealth, ListHealth}, rpc)
}

// Expansion is when, and by whom, a volume can be grown.
type Expansion string

// The kinds of expansion.
const (
	NoExpansion   Expansion = ""
	ExpandOnline  Expansion = "online"    // by the controller, at any time
	ExpandOffline Expansion = "offline"   // by the controller; FAILED_PRECONDITION while in use
	ExpandOnNode  Expansion = "node only" // ONLINE, and only the node has EXPAND_VOLUME
)

// NodeExpansion is the node's part after the controller has grown a volume.
type NodeExpansion string

// The node's parts.
const (
	NodeCannotExpand NodeExpansion = ""
	NodeMustExpand   NodeExpansion = "required" // EXPAND_VOLUME, and node_expansion_required
)

// The specification has withdrawn VOLUME_CONDITION, and reserves its numbers.
const (
	controllerCondition controllerCapability = 11
	nodeCondition       nodeCapability       = 4
)

// ofController lists what the controller advertises beyond the basic life of a volume.
func (s Settings) ofController() []controllerCapability {
	own := slices.Concat(
		only(s.Snapshots, csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT),
		only(s.Snapshots && !s.NoListSnapshots, csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS),
		only(s.Clones, csi.ControllerServiceCapability_RPC_CLONE_VOLUME),
		only(s.Expand == ExpandOnline || s.Expand == ExpandOffline, csi.ControllerServiceCapability_RPC_EXPAND_VOLUME),
		only(s.Modify, csi.ControllerServiceCapability_RPC_MODIFY_VOLUME),
		only(s.Get, csi.ControllerServiceCapability_RPC_GET_VOLUME),
		only(s.Capacity > 0, csi.ControllerServiceCapability_RPC_GET_CAPACITY),
		only(s.ControllerHealth, csi.ControllerServiceCapability_RPC_GET_VOLUME_HEALTH),
		only(s.ListHealth, csi.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH),
		only(s.ControllerCondition, controllerCondition),
	)
	return append(own, s.traits().controller...)
}

// ofNode lists what a node advertises beyond staging.
func (s Settings) ofNode() []nodeCapability {
	own := slices.Concat(
		only(s.Expand == ExpandOnNode || s.NodeExpand != NodeCannotExpand, csi.NodeServiceCapability_RPC_EXPAND_VOLUME),
		only(s.Stats || s.NodeCondition, csi.NodeServiceCapability_RPC_GET_VOLUME_STATS),
		only(s.MountGroup, csi.NodeServiceCapability_RPC_VOLUME_MOUNT_GROUP),
		only(s.NodeHealth, csi.NodeServiceCapability_RPC_GET_VOLUME_HEALTH),
		only(s.StorageHealth, csi.NodeServiceCapability_RPC_GET_STORAGE_HEALTH),
		only(s.NodeCondition, nodeCondition),
	)
	return append(own, s.traits().node...)
}

func (s Settings) expansionCapabilities() []*csi.PluginCapability {
	kind := csi.PluginCapability_VolumeExpansion_ONLINE
	if s.Expand == ExpandOffline {
		kind = csi.PluginCapability_VolumeExpansion_OFFLINE
	} else if s.Expand == NoExpansion && !s.traits().expandsOnline {
		return nil
	}
	return []*csi.PluginCapability{{Type: &csi.PluginCapability_VolumeExpansion_{VolumeExpansion: &csi.PluginCapability_VolumeExpansion{Type: kind}}}}
}

// boasts reports whether a process in the role advertises an RPC beyond the basic ones.
func (s Settings) boasts(role Role, rpc RPC) bool {
	if slices.Contains([]RPC{GroupCapabilities, CreateGroupSnapshot, DeleteGroupSnapshot, GetGroupSnapshot}, rpc) {
		return role != Node && s.GroupSnapshots
	}
	ofController, ok := map[RPC]controllerCapability{
		List:             csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
		Get:              csi.ControllerServiceCapability_RPC_GET_VOLUME,
		Capacity:         csi.ControllerServiceCapability_RPC_GET_CAPACITY,
		CreateSnapshot:   csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		DeleteSnapshot:   csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		ListSnapshots:    csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
		Expand:           csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		Modify:           csi.ControllerServiceCapability_RPC_MODIFY_VOLUME,
		ControllerHealth: csi.ControllerServiceCapability_RPC_GET_VOLUME_HEALTH,
		ListHealth:       csi.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH,
	}[rpc]
	if ok {
		return role != Node && slices.Contains(s.ofController(), ofController)
	}
	ofNode, ok := map[RPC]nodeCapability{
		Stats:         csi.NodeServiceCapability_RPC_GET_VOLUME_STATS,
		NodeExpand:    csi.NodeServiceCapability_RPC_EXPAND_VOLUME,
		NodeHealth:    csi.NodeServiceCapability_RPC_GET_VOLUME_HEALTH,
		StorageHealth: csi.NodeServiceCapability_RPC_GET_STORAGE_HEALTH,
	}[rpc]
	return ok && role != Controller && slices.Contains(s.ofNode(), ofNode)
}

// performFeature answers the calls that [Settings.boasts] gates.
func (op *operation) performFeature() (proto.Message, error) {
	switch req := op.call.Request.(type) {
	case *csi.CreateSnapshotRequest:
		return op.createSnapshot(req)
	case *csi.DeleteSnapshotRequest:
		return &csi.DeleteSnapshotResponse{}, op.deleteSnapshot()
	case *csi.ListSnapshotsRequest:
		return op.listSnapshots(req)
	case *csi.GroupControllerGetCapabilitiesRequest:
		return groupCapabilities(), nil
	case *csi.CreateVolumeGroupSnapshotRequest:
		return op.createGroup(req)
	case *csi.DeleteVolumeGroupSnapshotRequest:
		return &csi.DeleteVolumeGroupSnapshotResponse{}, op.deleteGroup(req)
	case *csi.GetVolumeGroupSnapshotRequest:
		members, err := op.namedMembers(req.GetSnapshotIds())
		if err == nil && len(members) == 0 {
			err = status.Errorf(codes.NotFound, "there is no group snapshot %q", op.call.SnapshotID)
		}
		return &csi.GetVolumeGroupSnapshotResponse{GroupSnapshot: groupOf(members)}, err
	case *csi.ControllerExpandVolumeRequest:
		return op.expand(req)
	case *csi.NodeExpandVolumeRequest:
		return op.expandOnNode(req)
	case *csi.ControllerModifyVolumeRequest:
		return &csi.ControllerModifyVolumeResponse{}, op.modify(req)
	case *csi.ControllerGetVolumeRequest:
		return op.get()
	case *csi.GetCapacityRequest:
		return op.capacity()
	case *csi.NodeGetVolumeStatsRequest:
		return op.stats(req)
	case *csi.NodeGetVolumeHealthRequest:
		health, err := op.volumeHealth(op.call.VolumeID, Node)
		return &csi.NodeGetVolumeHealthResponse{VolumeHealth: health}, err
	case *csi.ControllerGetVolumeHealthRequest:
		health, err := op.volumeHealth(op.call.VolumeID, Controller)
		return &csi.ControllerGetVolumeHealthResponse{VolumeHealth: health}, err
	case *csi.ControllerListVolumeHealthRequest:
		return op.listHealth(req)
	case *csi.NodeGetStorageHealthRequest:
		return op.storageHealth()
	default:
		return op.describe()
	}
}
