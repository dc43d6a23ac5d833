package local

import (
	"cmp"
	"context"
	"os"
	"regexp"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/berth-project/berth/internal/plugin/service"
)

const (
	pluginName  = "local.csi.berth"
	topologyKey = pluginName + "/node"
)

type identity struct {
	csi.UnimplementedIdentityServer
	version string
	store   store
}

func (i *identity) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: pluginName, VendorVersion: cmp.Or(i.version, "unknown")}, nil
}

func (*identity) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	reply := &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{{
		Type: &csi.PluginCapability_VolumeExpansion_{VolumeExpansion: &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_ONLINE}},
	}}}
	for _, service := range []csi.PluginCapability_Service_Type{
		csi.PluginCapability_Service_CONTROLLER_SERVICE,
		csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS,
		csi.PluginCapability_Service_GROUP_CONTROLLER_SERVICE,
	} {
		reply.Capabilities = append(reply.Capabilities, &csi.PluginCapability{
			Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: service}},
		})
	}
	return reply, nil
}

func (i *identity) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	if _, err := os.Stat(i.store.volumesDir()); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the volumes are out of reach: %v", err)
	}
	control, err := os.Open(loopControl)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "loop devices need root, privilege and the host's /dev: %v", err)
	}
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, control.Close()
}

// topology pins a volume to the node that holds its image.
func topology(nodeID string) *csi.Topology {
	segment := nodeID
	if valid, _ := regexp.MatchString(`^[[:alnum:]]([-\w.]{0,61}[[:alnum:]])?$`, nodeID); !valid {
		segment = service.Digest(nodeID)
	}
	return &csi.Topology{Segments: map[string]string{topologyKey: segment}}
}
