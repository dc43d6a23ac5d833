package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

// tokenPrefix begins a next_token. The rest is the last ID listed, so a token stays good whatever comes or goes.
const tokenPrefix = "after:"

type listRequest interface {
	GetStartingToken() string
	GetMaxEntries() int32
}

// page returns those of the entries that the request asks for, in the order of their IDs, and the next token.
func page[E any](req listRequest, all []E, id func(E) string) (selected []E, next string, _ error) {
	after, ours := strings.CutPrefix(req.GetStartingToken(), tokenPrefix)
	if !ours && after != "" {
		return nil, "", status.Errorf(codes.Aborted, "the starting_token %q is not valid: list again without one", after)
	}
	most := int(req.GetMaxEntries())
	if most < 0 {
		return nil, "", status.Error(codes.InvalidArgument, "max_entries cannot be negative")
	}
	all = slices.DeleteFunc(all, func(e E) bool { return id(e) <= after })
	slices.SortFunc(all, func(a, b E) int { return cmp.Compare(id(a), id(b)) })
	if most == 0 || len(all) <= most {
		return all, "", nil
	}
	return all[:most], tokenPrefix + id(all[most-1]), nil
}

// ListVolumes lists this node's volumes. It takes no lock, and so passes over one that is deleted meanwhile.
func (c *controller) ListVolumes(_ context.Context, req *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	names, err := os.ReadDir(c.store.volumesDir())
	if err != nil {
		return nil, fmt.Errorf("list volumes: %w", err)
	}
	reply := &csi.ListVolumesResponse{}
	if names, reply.NextToken, err = page(req, names, fs.DirEntry.Name); err != nil {
		return nil, err
	}
	for _, name := range names {
		v, err := c.store.get(service.VolumeID(name.Name()))
		if status.Code(err) == codes.NotFound || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		reply.Entries = append(reply.Entries, &csi.ListVolumesResponse_Entry{Volume: &csi.Volume{
			VolumeId: string(v.id), CapacityBytes: v.size, AccessibleTopology: []*csi.Topology{topology(c.nodeID)},
		}})
	}
	return reply, nil
}

func (c *controller) ListSnapshots(_ context.Context, req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	sets, err := c.store.sets()
	if err != nil {
		return nil, err
	}
	var all []*csi.ListSnapshotsResponse_Entry
	for _, t := range sets {
		for _, s := range t.snapshots() {
			id, source := s.GetSnapshotId(), s.GetSourceVolumeId()
			if cmp.Or(req.GetSnapshotId(), id) == id && cmp.Or(req.GetSourceVolumeId(), source) == source {
				all = append(all, &csi.ListSnapshotsResponse_Entry{Snapshot: s})
			}
		}
	}
	entries, next, err := page(req, all, func(e *csi.ListSnapshotsResponse_Entry) string { return e.GetSnapshot().GetSnapshotId() })
	if err != nil {
		return nil, err
	}
	return &csi.ListSnapshotsResponse{Entries: entries, NextToken: next}, nil
}
