package csiclient

import (
	"context"
	"slices"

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
	if why == nil && role.Serves(model.ControllerPlugin) && info.HasGroups {
		why = c.describeGroups(ctx, &info)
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
		info.ExpandsOnline = info.ExpandsOnline || capability.GetVolumeExpansion().GetType() == csi.PluginCapability_VolumeExpansion_ONLINE
		switch capability.GetService().GetType() {
		case csi.PluginCapability_Service_CONTROLLER_SERVICE:
			info.HasController = true
		case csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS:
			info.HasTopology = true
		case csi.PluginCapability_Service_GROUP_CONTROLLER_SERVICE:
			info.HasGroups = true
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
	has := func(rpc csi.ControllerServiceCapability_RPC_Type) bool {
		return slices.ContainsFunc(reply.GetCapabilities(), func(c *csi.ControllerServiceCapability) bool { return c.GetRpc().GetType() == rpc })
	}
	info.Creates = has(csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME)
	info.Attaches = has(csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME)
	info.AttachesReadOnly = has(csi.ControllerServiceCapability_RPC_PUBLISH_READONLY)
	info.ListsAttachments = info.Attaches &&
		has(csi.ControllerServiceCapability_RPC_LIST_VOLUMES) && has(csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES)
	info.Snapshots = has(csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT)
	info.ListsSnapshots = has(csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS)
	info.ListsVolumes = has(csi.ControllerServiceCapability_RPC_LIST_VOLUMES)
	info.Clones = has(csi.ControllerServiceCapability_RPC_CLONE_VOLUME)
	info.Expands = has(csi.ControllerServiceCapability_RPC_EXPAND_VOLUME)
	info.Health = healthCall(has)
	info.Modifies = has(csi.ControllerServiceCapability_RPC_MODIFY_VOLUME)
	return nil
}

func (c *Client) describeNode(ctx context.Context, info *model.PluginInfo) *problem.Problem {
	reply, err := c.node.NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	if err != nil {
		return unhealthy("NodeGetCapabilities", err)
	}
	has := func(rpc csi.NodeServiceCapability_RPC_Type) bool {
		return slices.ContainsFunc(reply.GetCapabilities(), func(c *csi.NodeServiceCapability) bool { return c.GetRpc().GetType() == rpc })
	}
	info.Stages = has(csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME)
	info.NodeExpands = has(csi.NodeServiceCapability_RPC_EXPAND_VOLUME)
	info.Stats = has(csi.NodeServiceCapability_RPC_GET_VOLUME_STATS)
	info.StatsCondition = has(oldNodeCondition)
	info.NodeHealth = has(csi.NodeServiceCapability_RPC_GET_VOLUME_HEALTH)
	info.StorageHealth = has(csi.NodeServiceCapability_RPC_GET_STORAGE_HEALTH)
	info.MountGroup = has(csi.NodeServiceCapability_RPC_VOLUME_MOUNT_GROUP)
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
