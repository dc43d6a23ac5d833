package strict

import (
	"cmp"
	"slices"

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
		return &csi.GetPluginInfoResponse{Name: cmp.Or(s.traits().name, pluginName), VendorVersion: "1.0.0"}, nil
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
	reply := &csi.GetPluginCapabilitiesResponse{Capabilities: s.expansionCapabilities()}
	for _, service := range advertised(s,
		only(true, csi.PluginCapability_Service_CONTROLLER_SERVICE),
		only(s.Topology, csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS),
		only(s.GroupSnapshots, csi.PluginCapability_Service_GROUP_CONTROLLER_SERVICE),
		only(s.SnapshotTopology, csi.PluginCapability_Service_SNAPSHOT_ACCESSIBILITY_CONSTRAINTS),
		s.traits().services,
	) {
		reply.Capabilities = append(reply.Capabilities, &csi.PluginCapability{
			Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: service}},
		})
	}
	return reply
}

func (s Settings) controllerCapabilities() *csi.ControllerGetCapabilitiesResponse {
	reply := &csi.ControllerGetCapabilitiesResponse{}
	for _, rpc := range advertised(s,
		only(!s.NoCreate, csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME),
		only(!s.NoAttach, csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME),
		only(s.PublishReadOnly, csi.ControllerServiceCapability_RPC_PUBLISH_READONLY),
		only(s.List, csi.ControllerServiceCapability_RPC_LIST_VOLUMES),
		only(s.List, csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES),
		s.ofController(),
	) {
		reply.Capabilities = append(reply.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return reply
}

func (s Settings) nodeCapabilities() *csi.NodeGetCapabilitiesResponse {
	reply := &csi.NodeGetCapabilitiesResponse{}
	for _, rpc := range advertised(s, only(!s.NoStage, csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME), s.ofNode()) {
		reply.Capabilities = append(reply.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: rpc}},
		})
	}
	return reply
}

// advertised joins lists of one kind of capability, whose zero value is UNKNOWN.
func advertised[T ~int32](s Settings, lists ...[]T) []T {
	all := slices.Concat(lists...)
	if s.Noisy {
		return slices.Concat(all, []T{0}, all)
	}
	return all
}

func only[T ~int32](offered bool, capability T) []T {
	if offered {
		return []T{capability}
	}
	return nil
}
