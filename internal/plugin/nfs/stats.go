package nfs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
	"github.com/berth-project/berth/internal/plugin/service"
)

// NodeGetVolumeStats reports what the server says of the volume's directory, which is
// usually the whole export. A server that stalls ties up one thread for each target.
func (n *node) NodeGetVolumeStats(ctx context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	id, target := service.VolumeID(req.GetVolumeId()), req.GetVolumePath()
	if err := cmp.Or(service.Required("volume_id", string(id)), service.Required("volume_path", target)); err != nil {
		return nil, err
	}
	if published, err := mountpoint.At(target); err != nil {
		return nil, err
	} else if published == nil || !isMountOf(id, published) {
		return nil, status.Errorf(codes.NotFound, "volume %s is not published at %s", id, target)
	}
	ctx, cancel := context.WithTimeout(ctx, n.export.timeout)
	defer cancel()
	if _, err := n.export.reach(ctx); err != nil {
		return nil, err
	}
	release, free := n.samples.take(target)
	if !free {
		return nil, n.export.errSilent()
	}
	var info unix.Statfs_t
	err := n.export.await(ctx, func() error {
		defer release()
		// Waiting on a copy of the mount leaves the mount itself free to go.
		tree, err := unix.OpenTree(unix.AT_FDCWD, target, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
		if err == nil {
			defer unix.Close(tree)
			err = unix.Fstatfs(tree, &info)
		}
		if err != nil {
			return fmt.Errorf("measure volume %s: %w", id, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return service.Usage(&info), nil
}
