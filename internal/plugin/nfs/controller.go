package nfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

type controller struct {
	csi.UnimplementedControllerServer
	export   *export
	onDelete fate
	log      *slog.Logger
	volumes  claims[service.VolumeID]
}

func (*controller) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	return &csi.ControllerGetCapabilitiesResponse{Capabilities: []*csi.ControllerServiceCapability{{
		Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{
			Type: csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		}},
	}}}, nil
}

// workOn holds the volume until the work is over, which may be after the call is.
func (c *controller) workOn(ctx context.Context, id service.VolumeID, work func(*store) error) error {
	release, free := c.volumes.take(id)
	if !free {
		return errBusy("volume " + string(id))
	}
	return c.export.visit(ctx, release, work)
}

// CreateVolume reports no capacity, which means unknown: a directory has no size of its own.
func (c *controller) CreateVolume(ctx context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	wanted, err := c.settingsFor(req.GetVolumeCapabilities(), req.GetParameters(), req.GetMutableParameters())
	if err := cmp.Or(service.Required("name", req.GetName()), err); err != nil {
		return nil, err
	}
	if req.GetVolumeContentSource() != nil {
		return nil, status.Error(codes.InvalidArgument, "the nfs plugin makes only empty volumes")
	}
	id, size := service.IDFor(req.GetName()), req.GetCapacityRange()
	fresh := record{Format: recordFormat, Name: req.GetName(), Bytes: size.GetRequiredBytes(), settings: wanted}
	err = c.workOn(ctx, id, func(s *store) error {
		if err := s.find(id); status.Code(err) == codes.NotFound {
			return s.create(id, fresh)
		} else if err != nil {
			return err
		}
		existing, err := s.record(id)
		switch {
		case err != nil:
			return err
		case existing != nil:
			return existing.checkSame(wanted, size)
		}
		c.log.Info("taking a retained directory back into use", "volume", id)
		return s.setRecord(id, fresh)
	})
	if errors.Is(err, fs.ErrPermission) {
		return nil, status.Errorf(codes.PermissionDenied, "create volume %s: %v: if the server squashes root, export with no_root_squash, "+
			"or let its anonymous user write to the export and set mode in place of uid and gid", id, err)
	} else if err != nil {
		return nil, describe("create", id, err)
	}
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: string(id)}}, nil
}

// settingsFor checks all that a request asks of a volume.
func (c *controller) settingsFor(capabilities []*csi.VolumeCapability, parameters, mutable map[string]string) (settings, error) {
	if len(capabilities) == 0 {
		return settings{}, status.Error(codes.InvalidArgument, "volume_capabilities is required")
	}
	for _, capability := range capabilities {
		if _, err := c.export.options.forCapability(capability); err != nil {
			return settings{}, err
		}
	}
	if len(mutable) > 0 {
		return settings{}, status.Error(codes.InvalidArgument, "the nfs plugin has no mutable parameters")
	}
	return parseSettings(parameters, c.onDelete)
}

func (c *controller) DeleteVolume(ctx context.Context, req *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	if err := service.Required("volume_id", req.GetVolumeId()); err != nil {
		return nil, err
	}
	id := service.VolumeID(req.GetVolumeId())
	if !id.Valid() {
		return &csi.DeleteVolumeResponse{}, nil
	}
	err := c.workOn(ctx, id, func(s *store) error {
		r, err := s.record(id)
		if err != nil {
			return err
		}
		if (r == nil || r.OnDelete == retained) && s.find(id) == nil {
			c.log.Info("leaving the directory in place", "volume", id, "path", c.export.source(id))
		}
		if r == nil {
			return nil
		}
		if err := c.checkUnused(id); err != nil {
			return err
		}
		return s.remove(id, *r)
	})
	if errors.Is(err, fs.ErrPermission) {
		return nil, status.Errorf(codes.PermissionDenied, "delete volume %s: %v: if the server squashes root, remove that path as its owner, then delete again", id, err)
	}
	return &csi.DeleteVolumeResponse{}, describe("delete", id, err)
}

// checkUnused sees only this node's mounts. Those elsewhere are the orchestrator's to know.
func (c *controller) checkUnused(id service.VolumeID) error {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Source != c.export.source(id), false })
	if err != nil {
		return fmt.Errorf("list mounts: %w", err)
	}
	if len(mounts) > 0 {
		return status.Errorf(codes.FailedPrecondition, "volume %s is in use at %s", id, mounts[0].Mountpoint)
	}
	return nil
}

func (c *controller) ValidateVolumeCapabilities(ctx context.Context, req *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if req.GetVolumeId() == "" || len(req.GetVolumeCapabilities()) == 0 {
		return nil, status.Error(codes.InvalidArgument, "volume_id and volume_capabilities are required")
	}
	id := service.VolumeID(req.GetVolumeId())
	if err := c.workOn(ctx, id, func(s *store) error { return s.find(id) }); err != nil {
		return nil, err
	}
	if _, refusal := c.settingsFor(req.GetVolumeCapabilities(), req.GetParameters(), req.GetMutableParameters()); refusal != nil {
		return &csi.ValidateVolumeCapabilitiesResponse{Message: status.Convert(refusal).Message()}, nil
	}
	return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{
		VolumeContext: req.GetVolumeContext(), VolumeCapabilities: req.GetVolumeCapabilities(),
	}}, nil
}

// describe names the operation in an error that is not an answer already.
func describe(operation string, id service.VolumeID, err error) error {
	if _, coded := status.FromError(err); coded {
		return err
	}
	return fmt.Errorf("%s volume %s: %w", operation, id, err)
}
