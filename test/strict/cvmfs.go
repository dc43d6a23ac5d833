package strict

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// CernVMFS imitates cvmfs-csi. It serves only multi-node readers, and any ID will do. A
// volume is the root of all repositories, or the one that the parameter "repository" names.
// Repositories are mounts that appear later: see [Backend.AddRepository] and
// [Settings.AutofsRoot].
func CernVMFS() Settings { return Settings{Personality: cernVMFS, NoAttach: true} }

func cernVMFSTraits() traits {
	return traits{
		name:     "cvmfs.csi.cern.ch",
		services: []csi.PluginCapability_Service_Type{csi.PluginCapability_Service_UNKNOWN},
		volumeID: idIsName, overlooks: []Duty{"C27", "C36", "C37"}, makesParents: true,
		start: startAsCernVMFS, perform: performAsCernVMFS, failure: codes.Internal,
	}
}

func startAsCernVMFS(p *plugin, s Settings) error {
	switch {
	case !strings.HasPrefix(p.Endpoint, "unix:///"):
		return fmt.Errorf("the endpoint %q has no absolute path", p.Endpoint)
	case p.Role == Controller:
		return nil
	case s.AutofsRoot != "":
		return awaitAutofs(p.life, s.AutofsRoot)
	default:
		return p.startAutomounter()
	}
}

func performAsCernVMFS(op *operation) (proto.Message, error) {
	if op.asksFor(func(c *csi.VolumeCapability) bool {
		return isBlock(c) || modeOf(c) != csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	}) {
		return nil, status.Error(codes.InvalidArgument, "only mount volumes with MULTI_NODE_READER_ONLY are supported")
	}
	switch req := op.call.Request.(type) {
	case *csi.CreateVolumeRequest:
		if req.GetVolumeContentSource() != nil {
			return nil, status.Error(codes.InvalidArgument, "volume content sources are not supported")
		}
		if req.GetAccessibilityRequirements() != nil {
			return nil, status.Error(codes.InvalidArgument, "volume accessibility requirements are not supported")
		}
		return op.create(req, req.GetParameters())
	case *csi.ValidateVolumeCapabilitiesRequest:
		return confirmation(req), nil
	case *csi.NodeStageVolumeRequest:
		if err := op.adopt(); err != nil {
			return nil, err
		}
		_, err := op.recordStage(req)
		return &csi.NodeStageVolumeResponse{}, err
	case *csi.NodePublishVolumeRequest:
		return &csi.NodePublishVolumeResponse{}, op.publishRepositories(req)
	case *csi.NodeUnpublishVolumeRequest:
		return &csi.NodeUnpublishVolumeResponse{}, op.unpublishWith(req, unmountTree)
	default:
		return op.perform()
	}
}

func (op *operation) publishRepositories(req *csi.NodePublishVolumeRequest) error {
	if err := checkAlive(req.GetTargetPath()); err != nil {
		return err
	}
	root := cmp.Or(op.call.Settings.AutofsRoot, op.automountRoot())
	return op.publishWith(req, func(*Volume) error {
		return bindTree(filepath.Join(root, req.GetVolumeContext()["repository"]), req.GetTargetPath())
	})
}
