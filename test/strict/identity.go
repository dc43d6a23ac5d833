package strict

import (
	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const pluginName = "strict.csi.berth"

// describe answers the calls that are about the plugin itself.
func (op *operation) describe() (proto.Message, error) {
	s := op.call.Settings
	switch op.call.RPC {
	case PluginInfo:
		return &csi.GetPluginInfoResponse{Name: pluginName, VendorVersion: "1.0.0"}, nil
	case PluginCapabilities:
		return s.pluginCapabilities(), nil
	case Probe:
		return s.probe()
	case ControllerCapabilities:
		return s.controllerCapabilities(), nil
	case NodeCapabilities:
		return s.nodeCapabilities(), nil
	case NodeInfo:
		reply := &csi.NodeGetInfoResponse{NodeId: op.NodeID, MaxVolumesPerNode: s.MaxVolumes}
		if s.Topology {
			reply.AccessibleTopology = &csi.Topology{Segments: map[string]string{TopologyKey: op.NodeID}}
		}
		return reply, nil
	default:
		return nil, status.Errorf(codes.Unimplemented, "%s is not implemented", op.call.RPC)
	}
}

func (s Settings) probe() (proto.Message, error) {
	switch s.Health {
	case NotReady:
		return &csi.ProbeResponse{Ready: wrapperspb.Bool(false)}, nil
	case Unhealthy:
		return nil, status.Error(codes.FailedPrecondition, "the plugin is unhealthy")
	default:
		return &csi.ProbeResponse{}, nil
	}
}

// pluginCapabilities describes the whole deployment, so a node lists the controller service too.
func (s Settings) pluginCapabilities() *csi.GetPluginCapabilitiesResponse {
	reply := &csi.GetPluginCapabilitiesResponse{}
	add := func(offered bool, service csi.PluginCapability_Service_Type) {
		if offered {
			reply.Capabilities = append(reply.Capabilities, &csi.PluginCapability{
				Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: service}},
			})
		}
	}
	add(true, csi.PluginCapability_Service_CONTROLLER_SERVICE)
	add(s.Topology, csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS)
	return reply
}

func (s Settings) controllerCapabilities() *csi.ControllerGetCapabilitiesResponse {
	reply := &csi.ControllerGetCapabilitiesResponse{}
	add := func(offered bool, rpc csi.ControllerServiceCapability_RPC_Type) {
		if offered {
			reply.Capabilities = append(reply.Capabilities, &csi.ControllerServiceCapability{
				Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: rpc}},
			})
		}
	}
	add(!s.NoCreate, csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME)
	add(!s.NoAttach, csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME)
	add(s.PublishReadOnly, csi.ControllerServiceCapability_RPC_PUBLISH_READONLY)
	return reply
}

func (s Settings) nodeCapabilities() *csi.NodeGetCapabilitiesResponse {
	if s.NoStage {
		return &csi.NodeGetCapabilitiesResponse{}
	}
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{{
		Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}},
	}}}
}
