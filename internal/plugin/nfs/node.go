package nfs

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
	"github.com/berth-project/berth/internal/plugin/service"
)

// node has no stage: the kernel already shares a connection and a cache between mounts.
type node struct {
	csi.UnimplementedNodeServer
	id      string
	export  *export
	log     *slog.Logger
	targets claims[string]
	samples claims[string] // the targets whose statfs is under way
}

func (n *node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.id}, nil
}

func (*node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return service.NodeCapabilities(csi.NodeServiceCapability_RPC_GET_VOLUME_STATS), nil
}

func (n *node) NodePublishVolume(ctx context.Context, req *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	id, target, c := service.VolumeID(req.GetVolumeId()), req.GetTargetPath(), req.GetVolumeCapability()
	o, err := n.export.options.forCapability(c)
	if err := cmp.Or(service.Required("volume_id", string(id)), service.Absolute("target_path", target), err); err != nil {
		return nil, err
	}
	if req.GetReadonly() || service.ReaderOnly(c) {
		o.attributes |= unix.MOUNT_ATTR_RDONLY
	}
	release, free := n.targets.take(target)
	if !free {
		return nil, errBusy(target)
	}
	defer release()
	return &csi.NodePublishVolumeResponse{}, n.publish(ctx, id, target, o)
}

func (n *node) publish(ctx context.Context, id service.VolumeID, target string, o options) error {
	if published, err := mountpoint.At(target); err != nil {
		return err
	} else if published != nil {
		if !isMountOf(id, published) || mountpoint.ReadOnly(published) != (o.attributes&unix.MOUNT_ATTR_RDONLY != 0) {
			return mountpoint.Occupied(target)
		}
		return nil
	}
	m, err := n.export.mountVolume(ctx, id, o)
	if err != nil {
		return err
	}
	defer m.Close()
	if err := mountpoint.Make(target); err != nil {
		return err
	}
	return m.attach(target)
}

// isMountOf ignores the server's name, which the kernel takes from the first mount
// that shares the cache.
func isMountOf(id service.VolumeID, m *mountinfo.Info) bool {
	return strings.HasPrefix(m.FSType, "nfs") && path.Base(m.Source) == string(id)
}

// NodeUnpublishVolume needs neither the server nor the volume, so an undo never sticks.
func (n *node) NodeUnpublishVolume(ctx context.Context, req *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	target := req.GetTargetPath()
	if err := cmp.Or(service.Required("volume_id", req.GetVolumeId()), service.Absolute("target_path", target)); err != nil {
		return nil, err
	}
	release, free := n.targets.take(target)
	if !free {
		return nil, errBusy(target)
	}
	defer release()
	for {
		published, err := mountpoint.At(target)
		if err != nil {
			return nil, err
		}
		if published == nil {
			return &csi.NodeUnpublishVolumeResponse{}, mountpoint.Remove(target)
		}
		if err := n.flush(ctx, target); err != nil {
			n.log.Warn("unmounting without a flush; any writes still cached will reach the server later", "target", target, "error", err)
		}
		if err := n.unmount(target, published); err != nil {
			return nil, err
		}
	}
}

// flush sends the server what this node has cached, so that the volume's next user
// sees it. An unmount does not, for a file that was written through a mapping.
func (n *node) flush(ctx context.Context, target string) error {
	ctx, cancel := context.WithTimeout(ctx, n.export.timeout)
	defer cancel()
	if _, err := n.export.reach(ctx); err != nil {
		return err
	}
	return n.export.await(ctx, func() error {
		// Waiting on a copy of the mount leaves the mount itself free to go.
		tree, err := unix.OpenTree(unix.AT_FDCWD, target, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
		if err != nil {
			return err
		}
		defer unix.Close(tree)
		dir, err := unix.Openat(tree, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		return unix.Syncfs(dir)
	})
}

// unmount is never lazy, so a mount in use is an error. Nor is it forced, which would
// fail the I/O of every volume that shares the cache. The kernel takes the mount away
// at once, and may then wait to take leave of the server, which the call need not.
func (n *node) unmount(target string, published *mountinfo.Info) error {
	ctx, cancel := context.WithTimeout(context.Background(), min(pingTimeout, n.export.timeout))
	defer cancel()
	failed := n.export.await(ctx, func() error { return unix.Unmount(target, unix.UMOUNT_NOFOLLOW) })
	if failed == nil {
		return nil
	}
	if now, err := mountpoint.At(target); err != nil || now == nil || now.ID != published.ID {
		return err
	}
	return fmt.Errorf("unmount %s: %w", target, failed)
}
