package csiclient

import (
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func (c *Client) expand(ctx context.Context, v *model.Volume) (model.Reply, *problem.Problem) {
	spec := &v.Spec
	request := &csi.ControllerExpandVolumeRequest{VolumeId: string(v.Storage.External), CapacityRange: capacityRange(spec), Secrets: spec.Secrets}
	// The capability tells a device from a filesystem, so none is sent for a volume that may be either.
	if !slices.ContainsFunc(spec.Uses, func(use model.Use) bool { return use.Attachment != spec.Uses[0].Attachment }) {
		request.VolumeCapability = capabilities(spec)[0]
	}
	reply, err := c.controller.ControllerExpandVolume(ctx, request)
	return model.Reply{Bytes: reply.GetCapacityBytes(), NodeMustGrow: reply.GetNodeExpansionRequired()},
		failure(model.StepExpand, err, spec.Secrets, spec.Options.Flags)
}

func (c *Client) modify(ctx context.Context, v *model.Volume) *problem.Problem {
	_, err := c.controller.ControllerModifyVolume(ctx, &csi.ControllerModifyVolumeRequest{
		VolumeId: string(v.Storage.External), MutableParameters: v.Spec.Mutable, Secrets: v.Spec.Secrets,
	})
	return failure(model.StepModify, err, v.Spec.Secrets, v.Spec.Options.Flags)
}

func contentSource(source model.Source) *csi.VolumeContentSource {
	switch {
	case source.Snapshot != "":
		return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: source.Snapshot}}}
	case source.Clone != "":
		return &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: source.Clone}}}
	default:
		return nil
	}
}
