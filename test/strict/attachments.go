package strict

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// connect attaches the volume. The caller holds its lock.
func (b *Backend) connect(v Volume, use Use) error {
	v.Attached = with(v.Attached, use.NodeID, use)
	if err := b.keep(v); err != nil {
		return err
	}
	return b.grant(v.ID, use.NodeID)
}

// disconnect detaches the volume from the node, or from all if none is named, and forgets
// the stage and publications that it has cut off. The caller holds the volume's lock.
func (b *Backend) disconnect(v Volume, nodeID string) error {
	goes := func(_ string, use Use) bool { return nodeID == "" || use.NodeID == nodeID }
	for node, use := range v.Attached {
		if !goes(node, use) {
			continue
		}
		if err := b.revoke(v.ID, node); err != nil {
			return err
		}
	}
	for _, uses := range []map[string]Use{v.Attached, v.Staged, v.Published} {
		maps.DeleteFunc(uses, goes)
	}
	return b.keep(v)
}

// AttachTo attaches a volume for a single writer, as a stranger would: without a call,
// and whatever else it is attached to. The node need not exist.
func (b *Backend) AttachTo(ctx context.Context, id, nodeID string) error {
	use := Use{NodeID: nodeID, Capability: Capability{&csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
	}}}
	return b.between(ctx, id, func(v Volume) error { return b.connect(v, use) })
}

// DetachFrom detaches a volume without a call.
func (b *Backend) DetachFrom(ctx context.Context, id, nodeID string) error {
	return b.between(ctx, id, func(v Volume) error { return b.disconnect(v, nodeID) })
}

// Land gives an earlier attach its effect now, whatever it answered and whatever has
// happened since, as a back end does that had queued it.
func (b *Backend) Land(ctx context.Context, attach Call) error {
	req, ok := attach.Request.(*csi.ControllerPublishVolumeRequest)
	if !ok {
		return fmt.Errorf("land %s: it is no attach", attach)
	}
	use := Use{NodeID: req.GetNodeId(), Capability: Capability{req.GetVolumeCapability()}, ReadOnly: req.GetReadonly()}
	return b.between(ctx, attach.VolumeID, func(v Volume) error { return b.connect(v, use) })
}

// between changes a volume once no call for it is under way. It takes the lock under which
// calls begin, so that none takes the change for an overlap.
func (b *Backend) between(ctx context.Context, id string, change func(Volume) error) error {
	return poll(ctx, func() (done bool, err error) {
		err = b.locked(func() error {
			busy, err := tryLock(b.busyPath(id))
			if done = busy != nil; !done {
				return err
			}
			defer unlock(busy)
			v, err := b.Volume(id)
			if err != nil {
				return err
			}
			return change(v)
		})
		return done, err
	})
}

// tokenPrefix begins a next_token. The rest is the key of the last volume listed.
const tokenPrefix = "after:"

func (op *operation) list(req *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	after, ours := strings.CutPrefix(req.GetStartingToken(), tokenPrefix)
	if !ours && after != "" {
		return nil, status.Errorf(codes.Aborted, "the starting_token %q is not valid", after)
	}
	s := op.call.Settings
	withNodes := s.List || slices.Contains(s.traits().controller, csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES)
	all, err := op.Volumes()
	reply := &csi.ListVolumesResponse{}
	for _, v := range all {
		if key(v.ID) <= after {
			continue
		}
		if n := len(reply.GetEntries()); n > 0 && (n == int(req.GetMaxEntries()) || n == int(s.ListPage)) {
			reply.NextToken = tokenPrefix + after
			break
		}
		entry := &csi.ListVolumesResponse_Entry{Volume: &csi.Volume{VolumeId: v.ID, CapacityBytes: v.Size, VolumeContext: v.Context}}
		if withNodes {
			entry.Status = &csi.ListVolumesResponse_VolumeStatus{PublishedNodeIds: slices.Sorted(maps.Keys(v.Attached))}
		}
		if s.ControllerCondition {
			entry.Status = cmp.Or(entry.GetStatus(), &csi.ListVolumesResponse_VolumeStatus{})
			err = cmp.Or(err, op.addCondition(entry.GetStatus(), v.ID, Controller))
		}
		reply.Entries, after = append(reply.Entries, entry), key(v.ID)
	}
	return reply, err
}
