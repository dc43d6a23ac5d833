package strict

import (
	"cmp"
	"os"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Every node of [Cinder] reports this topology.
const (
	CinderZoneKey = "topology.cinder.csi.openstack.org/zone"
	CinderZone    = "nova"
)

// Cinder imitates OpenStack's plugin. Volumes and nodes have UUIDs, and disks come in whole
// GiB. It confirms only an access mode, stacks the mounts of a repeated block publish,
// removes the staging directory, and says INTERNAL where FAILED_PRECONDITION is due. If it
// starts while [Unhealthy], it exits with status 0. Add [Settings.Filesystems] to have
// disks formatted.
func Cinder() Settings {
	return Settings{Personality: cinder, Topology: true, Validate: ConfirmAccessMode}
}

func cinderTraits() traits {
	return traits{
		name: "cinder.csi.openstack.org",
		controller: []controllerCapability{
			csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
			csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES,
			csi.ControllerServiceCapability_RPC_GET_VOLUME,
			csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
			csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
			csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
			csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		},
		node:     []nodeCapability{csi.NodeServiceCapability_RPC_EXPAND_VOLUME, csi.NodeServiceCapability_RPC_GET_VOLUME_STATS},
		volumeID: idIsUUID, nodeID: func(flag string) string { return uuidOf("instance " + flag) },
		overlooks: []Duty{"C35", "C37"}, makesParents: true, removesStaging: true, expandsOnline: true, sizeUnit: 1 << 30,
		start: startAsCinder, perform: performAsCinder, failure: codes.Internal,
	}
}

func startAsCinder(_ *plugin, s Settings) error {
	if s.Health == Unhealthy {
		return errQuiet
	}
	return nil
}

func performAsCinder(op *operation) (proto.Message, error) {
	switch req := op.call.Request.(type) {
	case *csi.NodeGetInfoRequest:
		return &csi.NodeGetInfoResponse{
			NodeId: op.NodeID, MaxVolumesPerNode: op.call.Settings.MaxVolumes, AccessibleTopology: inZone(CinderZone),
		}, nil
	case *csi.CreateVolumeRequest:
		return op.createDisk(req)
	case *csi.DeleteVolumeRequest:
		return &csi.DeleteVolumeResponse{}, asCloudError(op.delete())
	case *csi.ValidateVolumeCapabilitiesRequest:
		if op.asksFor(func(c *csi.VolumeCapability) bool {
			return modeOf(c) != csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
		}) {
			return op.decline("the requested volume capability is not supported")
		}
		return op.validate(req)
	case *csi.ControllerPublishVolumeRequest:
		_, err := op.attach(req)
		return &csi.ControllerPublishVolumeResponse{PublishContext: map[string]string{"DevicePath": "/dev/vdz"}}, asCloudError(err)
	case *csi.NodeStageVolumeRequest:
		if err := os.MkdirAll(req.GetStagingTargetPath(), 0o755); err != nil {
			return nil, err
		}
		return op.perform()
	case *csi.NodeUnstageVolumeRequest:
		return &csi.NodeUnstageVolumeResponse{}, op.unstageWith(req, unmountAndRemove)
	case *csi.NodePublishVolumeRequest:
		return &csi.NodePublishVolumeResponse{}, op.publishStacking(req)
	case *csi.NodeUnpublishVolumeRequest:
		return &csi.NodeUnpublishVolumeResponse{}, op.unpublishWith(req, unmountTop)
	default:
		return op.perform()
	}
}

func inZone(zone string) *csi.Topology {
	return &csi.Topology{Segments: map[string]string{CinderZoneKey: zone}}
}

// asCloudError hides the reason for a refusal in its text.
func asCloudError(err error) error {
	if code := status.Code(err); code == codes.FailedPrecondition || code == codes.ResourceExhausted {
		return status.Errorf(codes.Internal, "the cloud answered 400 Bad Request: %s", status.Convert(err).Message())
	}
	return err
}

func (op *operation) createDisk(req *csi.CreateVolumeRequest) (proto.Message, error) {
	const gib = 1 << 30
	size := int64(gib)
	if asked := req.GetCapacityRange(); asked != nil {
		size = (asked.GetRequiredBytes() + gib - 1) / gib * gib
	}
	if size <= 0 {
		return nil, status.Error(codes.Internal, "the cloud answered 400 Bad Request: a volume cannot have 0 GiB")
	}
	zone, wanted := req.GetParameters()["availability"], req.GetAccessibilityRequirements()
	for _, topology := range slices.Concat(wanted.GetPreferred(), wanted.GetRequisite()) {
		zone = cmp.Or(zone, topology.GetSegments()[CinderZoneKey])
	}
	req = proto.CloneOf(req)
	req.CapacityRange = &csi.CapacityRange{RequiredBytes: size}
	req.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: []*csi.Topology{inZone(cmp.Or(zone, CinderZone))}}
	return op.create(req, nil)
}

// publishStacking binds a device even onto a target that has it already.
func (op *operation) publishStacking(req *csi.NodePublishVolumeRequest) error {
	again := op.asksFor(isBlock) && isMountPoint(req.GetTargetPath()) && op.fault.Lie == ""
	if err := op.publish(req); err != nil || !again {
		return err
	}
	v, err := op.volume()
	if err != nil {
		return err
	}
	return op.mountDevice(&v, req.GetTargetPath(), req.GetReadonly())
}

// unmountTop takes one mount off, so a stack needs as many unpublishes as it has layers.
func unmountTop(path string) error {
	if !isMountPoint(path) {
		return nil
	}
	return os.NewSyscallError("unmount", unix.Unmount(path, unix.UMOUNT_NOFOLLOW))
}
