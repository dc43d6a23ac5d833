package csiclient

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Probe says why the plugin is not ready, or returns nil. A reply that does not
// mention readiness means ready (CSI, Probe).
func (c *Client) Probe(ctx context.Context) *problem.Problem {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	reply, err := c.identity.Probe(ctx, &csi.ProbeRequest{})
	if err != nil {
		return unhealthy("Probe", err)
	}
	if ready := reply.GetReady(); ready != nil && !ready.GetValue() {
		return problem.New(problem.PluginUnhealthy, "the plugin says that it is not ready yet")
	}
	return nil
}

// Describe asks the plugin what it can do. A service is asked only when the task's
// type includes it: a node's instance may list a controller that it does not serve.
func (c *Client) Describe(ctx context.Context, role model.PluginType) (model.PluginInfo, *problem.Problem) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var info model.PluginInfo
	why := c.describePlugin(ctx, &info)
	if why == nil && role.Serves(model.ControllerPlugin) && info.HasController {
		why = c.describeController(ctx, &info)
	}
	if why == nil && role.Serves(model.NodePlugin) {
		why = c.describeNode(ctx, &info)
	}
	return info, why
}

func (c *Client) describePlugin(ctx context.Context, info *model.PluginInfo) *problem.Problem {
	about, err := c.identity.GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
	if err != nil {
		return unhealthy("GetPluginInfo", err)
	}
	info.Name, info.Version = about.GetName(), about.GetVendorVersion()
	reply, err := c.identity.GetPluginCapabilities(ctx, &csi.GetPluginCapabilitiesRequest{})
	if err != nil {
		return unhealthy("GetPluginCapabilities", err)
	}
	for _, capability := range reply.GetCapabilities() {
		switch capability.GetService().GetType() {
		case csi.PluginCapability_Service_CONTROLLER_SERVICE:
			info.HasController = true
		case csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS:
			info.HasTopology = true
		default:
		}
	}
	return nil
}

func (c *Client) describeController(ctx context.Context, info *model.PluginInfo) *problem.Problem {
	reply, err := c.controller.ControllerGetCapabilities(ctx, &csi.ControllerGetCapabilitiesRequest{})
	if err != nil {
		return unhealthy("ControllerGetCapabilities", err)
	}
	var lists, listsNodes bool
	for _, capability := range reply.GetCapabilities() {
		switch capability.GetRpc().GetType() {
		case csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME:
			info.Creates = true
		case csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME:
			info.Attaches = true
		case csi.ControllerServiceCapability_RPC_PUBLISH_READONLY:
			info.AttachesReadOnly = true
		case csi.ControllerServiceCapability_RPC_LIST_VOLUMES:
			lists = true
		case csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES:
			listsNodes = true
		default:
		}
	}
	info.ListsAttachments = lists && listsNodes && info.Attaches
	return nil
}

func (c *Client) describeNode(ctx context.Context, info *model.PluginInfo) *problem.Problem {
	reply, err := c.node.NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	if err != nil {
		return unhealthy("NodeGetCapabilities", err)
	}
	for _, capability := range reply.GetCapabilities() {
		if capability.GetRpc().GetType() == csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME {
			info.Stages = true
		}
	}
	// Only a plugin that attaches must answer this (CSI, NodeGetInfo).
	node, err := c.node.NodeGetInfo(ctx, &csi.NodeGetInfoRequest{})
	if err != nil && status.Code(err) != codes.Unimplemented {
		return unhealthy("NodeGetInfo", err)
	}
	info.CSINode, info.MaxVolumes = node.GetNodeId(), node.GetMaxVolumesPerNode()
	info.Topology = node.GetAccessibleTopology().GetSegments()
	return nil
}

func unhealthy(rpc string, err error) *problem.Problem {
	p := problem.New(problem.PluginUnhealthy, "the plugin does not pass %s", rpc)
	p.PluginSaid = words(err, nil, nil)
	return p
}
