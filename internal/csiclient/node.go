package csiclient

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// NodeCall is one call to a node plugin. An undo needs only the attachment's Handle.
type NodeCall struct {
	Step       model.Step
	Attachment *model.Attachment
	// Staging is empty for a plugin that does not stage.
	Staging  model.HostPath
	Target   model.HostPath
	ReadOnly bool
	// Grow is what an expand asks for. It works on Target, or on Staging if there is none.
	Grow model.Extension
}

// Node stages, publishes, expands, unpublishes or unstages.
func (c *Client) Node(ctx context.Context, call NodeCall) *problem.Problem {
	ctx, cancel := context.WithTimeout(attachmentSubject(call.Attachment).in(ctx), callTimeout)
	defer cancel()
	at, id := call.Attachment, string(call.Attachment.Handle.External)
	var err error
	switch call.Step {
	case model.StepStage:
		_, err = c.node.NodeStageVolume(ctx, &csi.NodeStageVolumeRequest{
			VolumeId:          id,
			PublishContext:    at.PublishContext,
			StagingTargetPath: string(call.Staging),
			VolumeCapability:  nodeCapability(at),
			Secrets:           at.Secrets,
			VolumeContext:     at.VolumeContext,
		})
	case model.StepPublish:
		_, err = c.node.NodePublishVolume(ctx, &csi.NodePublishVolumeRequest{
			VolumeId:          id,
			PublishContext:    at.PublishContext,
			StagingTargetPath: string(call.Staging),
			TargetPath:        string(call.Target),
			VolumeCapability:  nodeCapability(at),
			Readonly:          call.ReadOnly,
			Secrets:           at.Secrets,
			VolumeContext:     at.VolumeContext,
		})
	case model.StepExpand:
		_, err = c.node.NodeExpandVolume(ctx, &csi.NodeExpandVolumeRequest{
			VolumeId:          id,
			VolumePath:        string(cmp.Or(call.Target, call.Staging)),
			CapacityRange:     &csi.CapacityRange{RequiredBytes: call.Grow.Bytes, LimitBytes: call.Grow.Limit},
			StagingTargetPath: string(call.Staging),
			VolumeCapability:  nodeCapability(at),
			Secrets:           at.Secrets,
		})
		if status.Code(err) == codes.FailedPrecondition { // CSI, NodeExpandVolume Errors: "MUST NOT retry".
			why := problem.New(problem.PluginRefused, "the plugin refused to grow the volume while it is in use").
				Fix("It is tried again at the next mount, so stop the jobs that use it and run them again.")
			why.PluginSaid = words(err, at.Secrets, at.Capability.Flags)
			return why
		}
	case model.StepUnpublish:
		_, err = c.node.NodeUnpublishVolume(ctx, &csi.NodeUnpublishVolumeRequest{VolumeId: id, TargetPath: string(call.Target)})
	case model.StepUnstage:
		_, err = c.node.NodeUnstageVolume(ctx, &csi.NodeUnstageVolumeRequest{VolumeId: id, StagingTargetPath: string(call.Staging)})
	default:
		return problem.New(problem.Internal, "%s is not a node plugin's step", call.Step)
	}
	return failure(call.Step, err, at.Secrets, at.Capability.Flags)
}

// nodeCapability adds the mount group, which only a node is told of (C30).
func nodeCapability(at *model.Attachment) *csi.VolumeCapability {
	c := capability(at.Capability)
	if mount := c.GetMount(); mount != nil {
		mount.VolumeMountGroup = at.MountGroup
	}
	return c
}
