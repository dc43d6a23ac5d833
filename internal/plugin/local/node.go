package local

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
	"github.com/berth-project/berth/internal/plugin/service"
)

type node struct {
	csi.UnimplementedNodeServer
	id    string
	store store
	log   *slog.Logger
}

func (n *node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.id, AccessibleTopology: topology(n.id)}, nil
}

func (*node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return service.NodeCapabilities(
		csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, csi.NodeServiceCapability_RPC_GET_VOLUME_STATS, csi.NodeServiceCapability_RPC_EXPAND_VOLUME,
	), nil
}

func (n *node) NodeStageVolume(_ context.Context, req *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	staging, c := req.GetStagingTargetPath(), req.GetVolumeCapability()
	if err := cmp.Or(service.Required("volume_id", req.GetVolumeId()), service.Absolute("staging_target_path", staging), checkCapability(c)); err != nil {
		return nil, err
	}
	v, err := n.store.get(service.VolumeID(req.GetVolumeId()))
	if err != nil {
		return nil, err
	}
	if c.GetBlock() != nil {
		return &csi.NodeStageVolumeResponse{}, stageBlock(v)
	}
	return &csi.NodeStageVolumeResponse{}, n.stageFilesystem(v, staging, c.GetMount())
}

// NodeUnstageVolume succeeds for a volume that is gone, so that an undo never sticks.
func (n *node) NodeUnstageVolume(_ context.Context, req *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	staging := req.GetStagingTargetPath()
	if err := cmp.Or(service.Required("volume_id", req.GetVolumeId()), service.Absolute("staging_target_path", staging)); err != nil {
		return nil, err
	}
	if err := unmount(staging); err != nil {
		return nil, err
	}
	v, err := n.store.get(service.VolumeID(req.GetVolumeId()))
	if err == nil {
		err = unstageBlock(v)
	}
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	return &csi.NodeUnstageVolumeResponse{}, nil
}

func (n *node) NodePublishVolume(_ context.Context, req *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	staging, target, c := req.GetStagingTargetPath(), req.GetTargetPath(), req.GetVolumeCapability()
	if err := cmp.Or(service.Required("volume_id", req.GetVolumeId()), service.Absolute("target_path", target), checkCapability(c)); err != nil {
		return nil, err
	}
	v, err := n.store.get(service.VolumeID(req.GetVolumeId()))
	if err != nil {
		return nil, err
	}
	if staging == "" {
		return nil, errNotStaged(v)
	}
	readOnly := req.GetReadonly() || service.ReaderOnly(c)
	if c.GetBlock() != nil {
		return &csi.NodePublishVolumeResponse{}, publishBlock(v, target, readOnly)
	}
	return &csi.NodePublishVolumeResponse{}, publishFilesystem(v, staging, target, readOnly)
}

func (*node) NodeUnpublishVolume(_ context.Context, req *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	target := req.GetTargetPath()
	if err := cmp.Or(service.Required("volume_id", req.GetVolumeId()), service.Absolute("target_path", target)); err != nil {
		return nil, err
	}
	if err := unmount(target); err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, mountpoint.Remove(target)
}

func errNotStaged(v volume) error {
	return status.Errorf(codes.FailedPrecondition, "volume %s has not been staged for this use", v.id)
}
