package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

// lingerTime is how long a released loop device is given to go. Whatever looks at
// devices, such as udev, holds one for a moment.
const lingerTime = time.Second

type controller struct {
	csi.UnimplementedControllerServer
	csi.UnimplementedGroupControllerServer
	nodeID string
	store  store
}

func (*controller) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	reply := &csi.ControllerGetCapabilitiesResponse{}
	for _, rpc := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
		csi.ControllerServiceCapability_RPC_GET_CAPACITY,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
		csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	} {
		reply.Capabilities = append(reply.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return reply, nil
}

// CreateVolume makes a blank image, or a copy. The first stage formats a blank one, since
// only that call is sure to carry the file system type.
func (c *controller) CreateVolume(_ context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	n, err := needsOf(req.GetVolumeCapabilities())
	from, unnamed := originOf(req.GetVolumeContentSource())
	err = cmp.Or(service.Required("name", req.GetName()), err, unnamed, noParameters(req.GetParameters()), noParameters(req.GetMutableParameters()),
		c.checkHere(req.GetAccessibilityRequirements()))
	if err != nil {
		return nil, err
	}
	sized := n
	sized.mount = n.mount && from == origin{} // a copy brings its file system
	size, err := sized.size(req.GetCapacityRange())
	if err != nil {
		return nil, err
	}

	r := record{Format: recordFormat, Name: req.GetName(), FSType: n.fsType, Origin: from}
	v, err := c.store.get(service.IDFor(req.GetName()))
	switch {
	case err == nil:
		// The first call may have died before its rename was durable.
		err = cmp.Or(checkSame(v, r, req.GetCapacityRange()), syncPath(c.store.volumesDir()))
	case status.Code(err) != codes.NotFound:
	case from == origin{}:
		v, err = c.store.create(r, func(image string) error { return writeFile(image, nil, size) })
	default:
		v, err = c.store.createCopy(r, n, req.GetCapacityRange())
	}
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{
		VolumeId: string(v.id), CapacityBytes: v.size, AccessibleTopology: []*csi.Topology{topology(c.nodeID)},
		ContentSource: req.GetVolumeContentSource(),
	}}, nil
}

// checkHere refuses a requirement that only another node can meet.
func (c *controller) checkHere(r *csi.TopologyRequirement) error {
	here := topology(c.nodeID).GetSegments()
	isHere := func(t *csi.Topology) bool { return maps.Equal(t.GetSegments(), here) }
	if len(r.GetRequisite()) > 0 && !slices.ContainsFunc(r.GetRequisite(), isHere) {
		return status.Errorf(codes.ResourceExhausted, "this instance makes volumes only at %s = %q", topologyKey, here[topologyKey])
	}
	return nil
}

// size picks the size of a new volume, and makes sure that it could be formatted.
func (n needs) size(r *csi.CapacityRange) (int64, error) {
	if !n.mount {
		return sizeFor(r, "a block volume", minBlockSize)
	}
	f, err := filesystemNamed(n.fsType)
	if err != nil {
		return 0, err
	}
	size, err := sizeFor(r, f.name, f.minSize)
	_, missing := f.mkfs()
	return size, cmp.Or(err, missing)
}

// checkSame tells a repeated create from another request under the same name.
func checkSame(v volume, want record, r *csi.CapacityRange) error {
	if v.Origin != want.Origin {
		return status.Errorf(codes.AlreadyExists, "volume %q exists, and has another source", v.Name)
	}
	if v.size < r.GetRequiredBytes() || r.GetLimitBytes() > 0 && v.size > r.GetLimitBytes() {
		return status.Errorf(codes.AlreadyExists, "volume %q exists with another size, %d bytes", v.Name, v.size)
	}
	if have := cmp.Or(v.FSType, defaultFSType); want.FSType != "" && want.FSType != have {
		return status.Errorf(codes.AlreadyExists, "volume %q exists, and was made for %s", v.Name, have)
	}
	return nil
}

func (c *controller) DeleteVolume(_ context.Context, req *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	if err := service.Required("volume_id", req.GetVolumeId()); err != nil {
		return nil, err
	}
	id := service.VolumeID(req.GetVolumeId())
	if !id.Valid() {
		return &csi.DeleteVolumeResponse{}, nil
	}
	if err := checkUnused(id, filepath.Join(c.store.path(id), imageFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := c.store.remove(id, c.store.path(id)); err != nil {
		return nil, fmt.Errorf("delete volume %s: %w", id, err)
	}
	return &csi.DeleteVolumeResponse{}, nil
}

// checkUnused fails while the image has a loop device, as it does under every use.
func checkUnused(id service.VolumeID, image string) error {
	for deadline := time.Now().Add(lingerTime); ; time.Sleep(5 * time.Millisecond) {
		l, err := findLoop(image)
		if l == nil {
			return err
		}
		held := l.pinned() || l.mounted()
		l.Close()
		if held || time.Now().After(deadline) {
			return status.Errorf(codes.FailedPrecondition, "volume %s is in use through %s", id, l.Name())
		}
	}
}

func (c *controller) ValidateVolumeCapabilities(_ context.Context, req *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if req.GetVolumeId() == "" || len(req.GetVolumeCapabilities()) == 0 {
		return nil, status.Error(codes.InvalidArgument, "volume_id and volume_capabilities are required")
	}
	v, err := c.store.get(service.VolumeID(req.GetVolumeId()))
	if err != nil {
		return nil, err
	}
	n, err := needsOf(req.GetVolumeCapabilities())
	if err == nil && n.mount {
		_, _, err = filesystemFor(v, n.fsType)
	}
	if err := cmp.Or(err, noParameters(req.GetParameters()), noParameters(req.GetMutableParameters())); err != nil {
		if refusal, ok := status.FromError(err); ok {
			return &csi.ValidateVolumeCapabilitiesResponse{Message: refusal.Message()}, nil
		}
		return nil, err
	}
	return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{
		VolumeContext: req.GetVolumeContext(), VolumeCapabilities: req.GetVolumeCapabilities(),
	}}, nil
}
