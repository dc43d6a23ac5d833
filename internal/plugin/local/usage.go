package local

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

// GetCapacity reports what is free on the disk, whatever sparse volumes have been promised.
func (c *controller) GetCapacity(_ context.Context, req *csi.GetCapacityRequest) (*csi.GetCapacityResponse, error) {
	where := req.GetAccessibleTopology().GetSegments()
	possible := len(req.GetParameters()) == 0 && (len(where) == 0 || maps.Equal(where, topology(c.nodeID).GetSegments()))
	for _, capability := range req.GetVolumeCapabilities() {
		possible = possible && checkCapability(capability) == nil
	}
	if !possible {
		return &csi.GetCapacityResponse{}, nil
	}
	free, err := available(c.store.dir)
	return &csi.GetCapacityResponse{AvailableCapacity: free}, err
}

func (n *node) NodeGetVolumeStats(_ context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	v, deviceSize, err := n.volumeAt(req.GetVolumeId(), req.GetVolumePath())
	if err != nil {
		return nil, err
	}
	if deviceSize > 0 {
		return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{{Unit: csi.VolumeUsage_BYTES, Total: deviceSize}}}, nil
	}
	var info unix.Statfs_t
	if err := unix.Statfs(req.GetVolumePath(), &info); err != nil {
		return nil, fmt.Errorf("measure volume %s: %w", v.id, err)
	}
	return service.Usage(&info), nil
}

// volumeAt returns a volume that is staged or published at path, or NOT_FOUND. The size
// is zero unless it is in use as a block device, whose stage leaves nothing at its path.
func (n *node) volumeAt(id, path string) (v volume, deviceSize int64, err error) {
	if err := cmp.Or(service.Required("volume_id", id), service.Required("volume_path", path)); err != nil {
		return v, 0, err
	}
	if v, err = n.store.get(service.VolumeID(id)); err != nil {
		return v, 0, err
	}
	if _, ours, err := mountOf(v, path); ours || err != nil {
		return v, 0, err
	}
	absent := status.Errorf(codes.NotFound, "volume %s is not staged or published at %s", v.id, path)
	l, err := findLoop(v.image)
	if l == nil {
		return v, 0, cmp.Or(err, absent)
	}
	defer l.Close()
	if _, err := os.Lstat(path); err != nil || !l.pinned() {
		return v, 0, absent
	}
	deviceSize, err = l.Seek(0, io.SeekEnd)
	return v, deviceSize, err
}
