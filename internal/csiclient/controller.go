package csiclient

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Controller makes one call to the controller that described itself with plugin.
func (c *Client) Controller(ctx context.Context, call model.Call, plugin model.PluginInfo) (model.Reply, *problem.Problem) {
	ctx, cancel := context.WithTimeout(callSubject(call).in(ctx), callTimeout)
	defer cancel()
	switch call.Step {
	case model.StepCreate:
		return c.create(ctx, call.Volume.Work, plugin)
	case model.StepValidate:
		return c.validate(ctx, call.Volume, plugin)
	case model.StepDelete:
		return model.Reply{}, c.delete(ctx, call.Volume)
	case model.StepAttach:
		return c.attach(ctx, call.Attachment)
	case model.StepDetach:
		return model.Reply{}, c.detach(ctx, call.Attachment)
	case model.StepExpand:
		return c.expand(ctx, call.Volume)
	case model.StepModify:
		return model.Reply{}, c.modify(ctx, call.Volume)
	case model.StepHealth:
		return c.examine(ctx, call.Patients, plugin.Health)
	case model.StepSnapshot:
		return c.snapshot(ctx, call.Snapshot)
	case model.StepDeleteSnapshot:
		return model.Reply{}, c.deleteSnapshot(ctx, call.Snapshot)
	case model.StepListSnapshots:
		return c.listSnapshots(ctx, call.Inquiry)
	case model.StepListVolumes:
		return c.listVolumes(ctx)
	case model.StepList:
		return c.list(ctx)
	default:
		return model.Reply{}, problem.New(problem.Internal, "%s is not a controller's step", call.Step)
	}
}

func (c *Client) create(ctx context.Context, work *model.VolumeWork, plugin model.PluginInfo) (model.Reply, *problem.Problem) {
	spec := work.Fit.Onto(work.Spec)
	reply, err := c.controller.CreateVolume(ctx, &csi.CreateVolumeRequest{
		Name:                      spec.Name,
		CapacityRange:             capacityRange(spec),
		VolumeCapabilities:        capabilities(spec),
		Parameters:                spec.Parameters,
		Secrets:                   spec.Secrets,
		MutableParameters:         spec.Mutable,
		VolumeContentSource:       contentSource(work.Source),
		AccessibilityRequirements: topologyRequirement(spec.Topology, plugin),
	})
	if err != nil {
		return model.Reply{}, failure(model.StepCreate, err, spec.Secrets, spec.Options.Flags)
	}
	made := reply.GetVolume()
	if made.GetVolumeId() == "" {
		return model.Reply{}, problem.New(problem.PluginFailed, "the plugin answered without a volume ID")
	}
	storage := &model.Storage{
		External: model.ExternalID(made.GetVolumeId()), Context: made.GetVolumeContext(), Bytes: made.GetCapacityBytes(),
		Granted: work.Spec.MinBytes, Mutable: spec.Mutable, Made: true, NeedsAttach: plugin.Attaches,
	}
	for _, place := range made.GetAccessibleTopology() {
		storage.Topologies = append(storage.Topologies, place.GetSegments())
	}
	return model.Reply{Storage: storage}, nil
}

func (c *Client) validate(ctx context.Context, v *model.Volume, plugin model.PluginInfo) (model.Reply, *problem.Problem) {
	spec := &v.Work.Spec
	storage := spec.Registered(plugin.Attaches)
	if v.Storage != nil && v.Storage.Made {
		storage = v.Storage
	}
	asked := capabilities(spec)
	reply, err := c.controller.ValidateVolumeCapabilities(ctx, &csi.ValidateVolumeCapabilitiesRequest{
		VolumeId:           string(storage.External),
		VolumeContext:      storage.Context,
		VolumeCapabilities: asked,
		Parameters:         spec.Parameters,
		Secrets:            spec.Secrets,
	})
	if err != nil {
		return model.Reply{}, failure(model.StepValidate, err, spec.Secrets, spec.Options.Flags)
	}
	if confirmed := reply.GetConfirmed(); confirmed == nil || !confirms(confirmed.GetVolumeCapabilities(), asked) {
		p := problem.New(problem.VolumeUnconfirmed, "the plugin did not confirm %v", spec.Capabilities())
		p.PluginSaid = cmp.Or(tidy(reply.GetMessage(), spec.Secrets, spec.Options.Flags), "it gave no reason")
		return model.Reply{}, p
	}
	return model.Reply{Storage: storage}, nil
}

func (c *Client) delete(ctx context.Context, v *model.Volume) *problem.Problem {
	spec := &v.Work.Spec
	_, err := c.controller.DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: string(v.Storage.External), Secrets: spec.Secrets})
	return failure(model.StepDelete, err, spec.Secrets, spec.Options.Flags)
}

func (c *Client) attach(ctx context.Context, at *model.Attachment) (model.Reply, *problem.Problem) {
	reply, err := c.controller.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId:         string(at.Handle.External),
		NodeId:           at.CSINode,
		VolumeCapability: capability(at.Capability),
		Readonly:         at.ReadOnly,
		Secrets:          at.Secrets,
		VolumeContext:    at.VolumeContext,
	})
	return model.Reply{PublishContext: reply.GetPublishContext()}, failure(model.StepAttach, err, at.Secrets, at.Capability.Flags)
}

func (c *Client) detach(ctx context.Context, at *model.Attachment) *problem.Problem {
	_, err := c.controller.ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{
		VolumeId: string(at.Handle.External),
		NodeId:   at.CSINode,
		Secrets:  at.Secrets,
		Reason:   detachReason(at),
	})
	return failure(model.StepDetach, err, at.Secrets, at.Capability.Flags)
}

// detachReason calls a node out of service only on an operator's word that it is off
// (CSI, ControllerUnpublishVolume).
func detachReason(at *model.Attachment) csi.ControllerUnpublishVolumeRequest_Reason {
	switch {
	case !at.Forced:
		return csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED
	case at.Evidence == model.ByOperator:
		return csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE
	default:
		return csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT
	}
}

const pageSize = 500

// eachPage reads a listing to its end. A plugin may go round in circles (CSI, ListVolumes).
func eachPage(read func(token string) (next string, err error)) (err error) {
	seen := map[string]bool{}
	for token := ""; !seen[token] && err == nil; {
		seen[token] = true
		token, err = read(token)
	}
	return err
}

// eachVolume may meet a volume twice.
func (c *Client) eachVolume(ctx context.Context, meet func(*csi.ListVolumesResponse_Entry)) error {
	return eachPage(func(token string) (string, error) {
		page, err := c.controller.ListVolumes(ctx, &csi.ListVolumesRequest{MaxEntries: pageSize, StartingToken: token})
		for _, entry := range page.GetEntries() {
			meet(entry)
		}
		return page.GetNextToken(), err
	})
}

func (c *Client) list(ctx context.Context) (model.Reply, *problem.Problem) {
	published := map[model.ExternalID][]string{}
	if err := c.eachVolume(ctx, func(entry *csi.ListVolumesResponse_Entry) {
		id := model.ExternalID(entry.GetVolume().GetVolumeId())
		published[id] = append(published[id], entry.GetStatus().GetPublishedNodeIds()...)
	}); err != nil {
		return model.Reply{}, failure(model.StepList, err, nil, nil)
	}
	return model.Reply{Published: published}, nil
}
