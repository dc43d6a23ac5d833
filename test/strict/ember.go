package strict

import (
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const emberName = "ember-csi.io"

// Ember imitates Ember-CSI. It holds each step to the capability of the one before, stages
// at the child "stage", makes no parent directory, and answers NOT_FOUND to the detach or
// unstage of a volume that it does not know. Only block volumes may be on several nodes.
// Add [Settings.Filesystems] to have volumes formatted.
func Ember() Settings {
	return Settings{Personality: ember, PublishReadOnly: true, SameCapability: true}
}

func emberTraits() traits {
	return traits{
		name: emberName,
		controller: []controllerCapability{
			csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
			csi.ControllerServiceCapability_RPC_GET_CAPACITY,
			csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
			csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
			csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
			csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		},
		node:     []nodeCapability{csi.NodeServiceCapability_RPC_GET_VOLUME_STATS, csi.NodeServiceCapability_RPC_EXPAND_VOLUME},
		volumeID: idIsUUID, nodeID: func(flag string) string { return emberName + "." + flag },
		overlooks: []Duty{"C37"}, defaultFSType: "ext4", stageChild: "stage", stagesDevices: true, expandsOnline: true,
		perform: performAsEmber,
	}
}

func performAsEmber(op *operation) (proto.Message, error) {
	if op.asksFor(func(c *csi.VolumeCapability) bool { return multiNode(c) && !isBlock(c) }) {
		const why = "unsupported access mode: only a block volume can be on several nodes"
		if op.call.RPC == Validate {
			return op.decline(why)
		}
		return nil, status.Error(codes.InvalidArgument, why)
	}
	switch req := op.call.Request.(type) {
	case *csi.CreateVolumeRequest:
		wanted := req.GetAccessibilityRequirements()
		if op.call.Settings.Topology && wanted != nil && len(wanted.GetRequisite())+len(wanted.GetPreferred()) == 0 {
			return nil, status.Error(codes.InvalidArgument, "a topology requirement needs requisite or preferred entries")
		}
		return op.create(req, req.GetParameters())
	case *csi.ValidateVolumeCapabilitiesRequest:
		for name := range req.GetParameters() {
			if _, present := req.GetVolumeContext()[name]; !present {
				return op.decline("the parameter " + name + " is not in the volume's context")
			}
		}
		return op.validate(req)
	case *csi.ControllerUnpublishVolumeRequest:
		if _, err := op.volume(); err != nil {
			return nil, err
		}
		return op.perform()
	case *csi.NodeStageVolumeRequest:
		return &csi.NodeStageVolumeResponse{}, op.stageAtChild(req)
	case *csi.NodeUnstageVolumeRequest:
		return &csi.NodeUnstageVolumeResponse{}, op.unstageChild(req)
	case *csi.NodePublishVolumeRequest:
		return &csi.NodePublishVolumeResponse{}, op.publishChild(req)
	default:
		return op.perform()
	}
}

func (op *operation) stageAtChild(req *csi.NodeStageVolumeRequest) error {
	if op.call.NoStagingDir {
		return status.Errorf(codes.InvalidArgument, "invalid staging path %s", req.GetStagingTargetPath())
	}
	v, err := op.recordStage(req)
	if err != nil {
		return err
	}
	staged, c := op.call.Settings.stagedAt(req.GetStagingTargetPath()), req.GetVolumeCapability()
	if err := makeTarget(staged, c); err != nil {
		return err
	}
	return op.mountOnce(staged, func() error {
		if isBlock(c) {
			return op.mountDevice(&v, staged, false)
		}
		return op.mountVolume(&v, c.GetMount(), staged, false)
	})
}

func (op *operation) unstageChild(req *csi.NodeUnstageVolumeRequest) error {
	v, err := op.volume()
	if err != nil {
		return err
	}
	if op.publishedHere(v) {
		return status.Errorf(codes.Aborted, "an operation is pending for volume %s: it is still published", v.ID)
	}
	return op.unstageWith(req, unmountAndRemove)
}

func (op *operation) publishChild(req *csi.NodePublishVolumeRequest) error {
	staging, target := req.GetStagingTargetPath(), req.GetTargetPath()
	if op.call.NoParentDir {
		return status.Errorf(codes.InvalidArgument, "the parent directory of %s does not exist", target)
	}
	// The real plugin looks for the path's text in the mount table, which has only canonical ones.
	if canonical, err := filepath.EvalSymlinks(staging); err != nil || canonical != staging {
		return status.Errorf(codes.FailedPrecondition, "the volume is not staged at %s", staging)
	}
	return op.publishWith(req, func(*Volume) error {
		return bind(op.call.Settings.stagedAt(staging), target, req.GetReadonly())
	})
}
