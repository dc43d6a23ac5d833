package strict

import (
	"cmp"
	"os"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

func (op *operation) volume() (Volume, error) { return op.Volume(op.call.VolumeID) }

func (op *operation) pretends() bool { return op.fault.Lie == Pretend }

func (op *operation) create(req *csi.CreateVolumeRequest, volumeContext map[string]string) (*csi.CreateVolumeResponse, error) {
	if err := checkMutable(req.GetMutableParameters()); err != nil {
		return nil, err
	}
	least, limit := req.GetCapacityRange().GetRequiredBytes(), req.GetCapacityRange().GetLimitBytes()
	v, err := op.volume()
	if status.Code(err) == codes.NotFound {
		v = Volume{
			ID: op.call.VolumeID, Name: req.GetName(), Size: cmp.Or(least, limit, defaultSize),
			Context: volumeContext, Filesystem: op.call.Settings.Filesystems,
			Topology: firstWanted(req.GetAccessibilityRequirements()), Mutable: req.GetMutableParameters(),
		}
		for _, c := range req.GetVolumeCapabilities() {
			v.Capabilities = append(v.Capabilities, Capability{c})
		}
		if err = op.fill(&v, req); err == nil && !op.pretends() {
			err = op.provision(v)
		}
	}
	if err != nil {
		return nil, err
	}
	if v.Size < least || limit > 0 && v.Size > limit {
		return nil, status.Errorf(codes.AlreadyExists, "volume %q exists with %d bytes", v.Name, v.Size)
	}
	if v.Source != sourceID(req) {
		return nil, status.Errorf(codes.AlreadyExists, "volume %q exists with another source", v.Name)
	}
	wanted := slices.Concat(req.GetAccessibilityRequirements().GetPreferred(), req.GetAccessibilityRequirements().GetRequisite())
	if v.Source != "" && v.Topology != nil {
		wanted = []*csi.Topology{{Segments: v.Topology}}
	}
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{
		ContentSource: req.GetVolumeContentSource(),
		VolumeId:      v.ID, CapacityBytes: v.Size, VolumeContext: v.Context, AccessibleTopology: wanted[:min(1, len(wanted))],
	}}, nil
}

// adopt makes a volume of an ID that the storage does not know.
func (op *operation) adopt() error {
	if _, err := op.volume(); status.Code(err) != codes.NotFound {
		return err
	}
	return op.provision(Volume{ID: op.call.VolumeID})
}

func (op *operation) delete() error {
	return op.deleteWith(func() error { return os.RemoveAll(op.dataPath(op.call.VolumeID)) })
}

// deleteWith calls erase only for a volume that exists and is idle.
func (op *operation) deleteWith(erase func() error) error {
	v, err := op.volume()
	if err != nil || op.pretends() {
		return unlessNotFound(err)
	}
	if len(v.Attached)+len(v.Staged)+len(v.Published) > 0 {
		return status.Errorf(codes.FailedPrecondition, "volume %s is in use", v.ID)
	}
	if err := op.releaseIdleLoop(&v); err != nil {
		return err
	}
	if err := erase(); err != nil {
		return err
	}
	return os.Remove(op.volumePath(v.ID))
}

func (op *operation) validate(req *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	_, err := op.volume()
	return confirmation(req), err
}

func confirmation(req *csi.ValidateVolumeCapabilitiesRequest) *csi.ValidateVolumeCapabilitiesResponse {
	return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{
		VolumeContext: req.GetVolumeContext(), VolumeCapabilities: req.GetVolumeCapabilities(), Parameters: req.GetParameters(),
		MutableParameters: req.GetMutableParameters(),
	}}
}

// decline answers a validation with a message and no confirmation, if the volume exists.
func (op *operation) decline(message string) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	_, err := op.volume()
	return &csi.ValidateVolumeCapabilitiesResponse{Message: message}, err
}

func (op *operation) attach(req *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	v, err := op.volume()
	if err != nil {
		return nil, err
	}
	use := Use{NodeID: req.GetNodeId(), Capability: Capability{req.GetVolumeCapability()}, ReadOnly: req.GetReadonly()}
	if err := cmp.Or(op.checkNode(use.NodeID, v), checkAttachments(v, use)); err != nil {
		return nil, err
	}
	if !op.pretends() {
		err = op.connect(v, use)
	}
	return &csi.ControllerPublishVolumeResponse{PublishContext: map[string]string{"lun": key(v.ID + use.NodeID)}}, err
}

// checkNode makes sure that the node exists, and has room for the volume.
func (op *operation) checkNode(nodeID string, v Volume) error {
	if known, err := op.knowsNode(nodeID); !known {
		return cmp.Or(err, status.Errorf(codes.NotFound, "there is no node %q", nodeID))
	}
	room := op.call.Settings.MaxVolumes
	if room == 0 {
		return nil
	}
	all, err := op.Volumes()
	for _, other := range all {
		if _, attached := other.Attached[nodeID]; attached && other.ID != v.ID {
			room--
		}
	}
	if room <= 0 {
		return status.Errorf(codes.ResourceExhausted, "node %s cannot take more volumes", nodeID)
	}
	return err
}

func checkAttachments(v Volume, use Use) error {
	for nodeID, other := range v.Attached {
		if nodeID != use.NodeID && (!multiNode(use.Capability.VolumeCapability) || !multiNode(other.Capability.VolumeCapability)) {
			return status.Errorf(codes.FailedPrecondition, "volume %s is attached to node %s", v.ID, nodeID)
		}
	}
	return checkRepeat(v.Attached, use.NodeID, use)
}

// checkRepeat refuses to repeat a step in another way.
func checkRepeat(uses map[string]Use, place string, use Use) error {
	if first, ok := uses[place]; ok && (first.ReadOnly != use.ReadOnly || !first.Capability.equal(use.Capability)) {
		return status.Errorf(codes.AlreadyExists, "the volume is already at %s, with other options", place)
	}
	return nil
}

func (c Capability) equal(other Capability) bool {
	return proto.Equal(c.VolumeCapability, other.VolumeCapability)
}

func (op *operation) detach(req *csi.ControllerUnpublishVolumeRequest) error {
	v, err := op.volume()
	if err != nil || op.pretends() {
		return unlessNotFound(err)
	}
	return op.disconnect(v, req.GetNodeId())
}
