package strict

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// JuiceFS imitates the JuiceFS driver in its by-process mode. Each publication is served by
// a FUSE child that dies with the plugin, and needs the secrets name, metaurl, storage and
// bucket. A process validates only what it has created itself, and delete keeps the data.
// It needs /dev/fuse, and exits with status 0 unless $POD_NAME contains csi-node or
// csi-controller.
func JuiceFS() Settings { return Settings{Personality: juiceFS, NoAttach: true, NoStage: true} }

// kubernetesName matches the only IDs whose data a delete erases.
var kubernetesName = regexp.MustCompile(`pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

func juiceFSTraits() traits {
	return traits{
		name: "csi.juicefs.com",
		controller: []controllerCapability{
			csi.ControllerServiceCapability_RPC_EXPAND_VOLUME, csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		},
		node:     []nodeCapability{csi.NodeServiceCapability_RPC_GET_VOLUME_STATS},
		volumeID: idIsName, overlooks: []Duty{"C37"}, makesParents: true, leavesTarget: true,
		start: startAsJuiceFS, perform: performAsJuiceFS, failure: codes.Internal,
	}
}

func startAsJuiceFS(*plugin, Settings) error {
	if pod := os.Getenv("POD_NAME"); !strings.Contains(pod, "csi-node") && !strings.Contains(pod, "csi-controller") {
		return errQuiet
	}
	return nil
}

func performAsJuiceFS(op *operation) (proto.Message, error) {
	const unsupported = "the volume capabilities are not supported"
	refuses := op.asksFor(op.juiceFSRefuses)
	if refuses && op.call.RPC != Validate {
		return nil, status.Error(codes.InvalidArgument, unsupported)
	}
	switch req := op.call.Request.(type) {
	case *csi.CreateVolumeRequest:
		reply, err := op.create(req, map[string]string{"subPath": req.GetName()})
		if err == nil {
			op.created.Store(op.call.VolumeID, true)
		}
		return reply, err
	case *csi.DeleteVolumeRequest:
		if len(req.GetSecrets()) > 0 && kubernetesName.MatchString(req.GetVolumeId()) {
			return op.perform()
		}
		return &csi.DeleteVolumeResponse{}, op.deleteWith(func() error { return nil })
	case *csi.ValidateVolumeCapabilitiesRequest:
		if _, known := op.created.Load(req.GetVolumeId()); !known {
			return nil, status.Errorf(codes.NotFound, "volume %s is not in the plugin's table", req.GetVolumeId())
		}
		if refuses {
			return op.decline(unsupported)
		}
		return op.validate(req)
	case *csi.CreateSnapshotRequest:
		panic("a snapshot needs a Kubernetes client, and there is none")
	case *csi.NodePublishVolumeRequest:
		return &csi.NodePublishVolumeResponse{}, op.publishThroughFUSE(req)
	case *csi.NodeUnpublishVolumeRequest:
		return &csi.NodeUnpublishVolumeResponse{}, op.unpublishWith(req, op.stopFUSE)
	default:
		return op.perform()
	}
}

func (op *operation) juiceFSRefuses(c *csi.VolumeCapability) bool {
	switch modeOf(c) {
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:
		return isBlock(c)
	case csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:
		return isBlock(c) || op.call.RPC == Create
	default:
		return true
	}
}

// publishThroughFUSE goes by subPath and not by the ID. Without one, it shows every volume.
func (op *operation) publishThroughFUSE(req *csi.NodePublishVolumeRequest) error {
	target := req.GetTargetPath()
	if strings.Contains(target, "/.") || strings.Contains(target, "..") {
		return fmt.Errorf("the target %s is not a valid path", target)
	}
	for _, name := range []string{"name", "metaurl", "storage", "bucket"} {
		if req.GetSecrets()[name] == "" {
			return fmt.Errorf("could not mount juicefs: the secret %s is empty", name)
		}
	}
	if err := checkAlive(target); err != nil {
		return err
	}
	if err := op.adopt(); err != nil {
		return err
	}
	source := op.path("data")
	if subPath := req.GetVolumeContext()["subPath"]; subPath != "" {
		source = op.Files(subPath)
	}
	return op.publishWith(req, func(*Volume) error {
		if err := os.MkdirAll(source, 0o755); err != nil {
			return err
		}
		return op.startFUSE(source, target, req.GetReadonly(), "")
	})
}
