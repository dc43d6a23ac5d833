package csiclient

import (
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Oddities are what [Client.Probe] and [Client.Describe] pass over in silence.
type Oddities struct {
	// NoReady is set if Probe's reply does not mention readiness.
	NoReady bool
	// Unknown and Repeated name the calls whose list has UNKNOWN, or has some entry twice.
	Unknown, Repeated []string
}

// Oddities asks again what those two have asked. A call that fails shows nothing odd.
func (c *Client) Oddities(ctx context.Context, role model.PluginType) (odd Oddities) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	probe, err := c.identity.Probe(ctx, &csi.ProbeRequest{})
	odd.NoReady = err == nil && probe.GetReady() == nil

	plugin, _ := c.identity.GetPluginCapabilities(ctx, &csi.GetPluginCapabilitiesRequest{})
	review(&odd, "GetPluginCapabilities", plugin.GetCapabilities(), func(c *csi.PluginCapability) int32 {
		return int32(c.GetService().GetType()) - int32(c.GetVolumeExpansion().GetType()) // Only one of the two is set.
	})
	if role.Serves(model.ControllerPlugin) {
		reply, _ := c.controller.ControllerGetCapabilities(ctx, &csi.ControllerGetCapabilitiesRequest{})
		review(&odd, "ControllerGetCapabilities", reply.GetCapabilities(), func(c *csi.ControllerServiceCapability) int32 { return int32(c.GetRpc().GetType()) })
	}
	if role.Serves(model.NodePlugin) {
		reply, _ := c.node.NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
		review(&odd, "NodeGetCapabilities", reply.GetCapabilities(), func(c *csi.NodeServiceCapability) int32 { return int32(c.GetRpc().GetType()) })
	}
	return odd
}

// review goes by each capability's number, which is zero for UNKNOWN.
func review[C any](odd *Oddities, rpc string, list []C, number func(C) int32) {
	seen := map[int32]bool{}
	for _, capability := range list {
		seen[number(capability)] = true
	}
	if seen[0] {
		odd.Unknown = append(odd.Unknown, rpc)
	}
	if len(seen) < len(list) {
		odd.Repeated = append(odd.Repeated, rpc)
	}
}

// Unconfirmed validates a volume, and names the parts of the request that the confirmation leaves out.
func (c *Client) Unconfirmed(ctx context.Context, v *model.Volume, plugin model.PluginInfo) (parts []string, _ *problem.Problem) {
	heard := &overheard{ControllerClient: c.controller}
	if _, why := (&Client{controller: heard}).Controller(ctx, model.Call{Step: model.StepValidate, Volume: v}, plugin); why != nil {
		return nil, why
	}
	spec, confirmed := &v.Work.Spec, heard.reply.GetConfirmed()
	asked := capabilities(spec)
	for _, part := range []struct {
		name string
		in   func(*csi.VolumeCapability) bool
	}{
		{"access mode", func(c *csi.VolumeCapability) bool { return c.GetAccessMode().GetMode() != 0 }},
		{"access type", func(c *csi.VolumeCapability) bool { return c.GetAccessType() != nil }},
		{"fs_type", func(c *csi.VolumeCapability) bool { return c.GetMount().GetFsType() != "" }},
		{"mount flags", func(c *csi.VolumeCapability) bool { return len(c.GetMount().GetMountFlags()) > 0 }},
	} {
		if slices.ContainsFunc(asked, part.in) && !slices.ContainsFunc(confirmed.GetVolumeCapabilities(), part.in) {
			parts = append(parts, part.name)
		}
	}
	if len(confirmed.GetParameters()) < len(spec.Parameters) {
		parts = append(parts, "parameters")
	}
	return parts, nil
}

type overheard struct {
	csi.ControllerClient
	reply *csi.ValidateVolumeCapabilitiesResponse
}

func (o *overheard) ValidateVolumeCapabilities(
	ctx context.Context, request *csi.ValidateVolumeCapabilitiesRequest, options ...grpc.CallOption,
) (_ *csi.ValidateVolumeCapabilitiesResponse, err error) {
	o.reply, err = o.ControllerClient.ValidateVolumeCapabilities(ctx, request, options...)
	return o.reply, err
}

// CreateCarelessly is a create with empty topology requirements, as some orchestrators send it.
// Berth does so only when it is asked to provoke a plugin.
func (c *Client) CreateCarelessly(ctx context.Context, v *model.Volume, plugin model.PluginInfo) (model.Reply, *problem.Problem) {
	return (&Client{controller: careless{c.controller}}).Controller(ctx, model.Call{Step: model.StepCreate, Volume: v}, plugin)
}

type careless struct{ csi.ControllerClient }

func (c careless) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest, options ...grpc.CallOption) (*csi.CreateVolumeResponse, error) {
	request.AccessibilityRequirements = &csi.TopologyRequirement{}
	return c.ControllerClient.CreateVolume(ctx, request, options...)
}
