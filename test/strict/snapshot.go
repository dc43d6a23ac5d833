package strict

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Snapshot is a snapshot as the storage knows it. [Backend.Files] and [Backend.Image] of
// its ID are its content.
type Snapshot struct {
	ID         string
	Name       string
	SourceID   string
	GroupID    string
	Size       int64
	Created    time.Time
	Parameters map[string]string
	Topology   map[string]string // the segments where it can be restored; none for everywhere
	Unready    bool
	Asked      int // how many creates have returned it

	Filesystem bool // as its source's
	FSType     string
}

// SnapshotID returns the ID that a snapshot of that name gets.
func SnapshotID(name string) string { return "snap/" + key(name) + "#%" }

// GroupSnapshotID returns the ID that a group snapshot of that name gets.
func GroupSnapshotID(name string) string { return "group/" + key(name) + "#%" }

func (b *Backend) snapshotPath(id string) string { return b.path("snapshots", key(id)+".json") }

// Snapshots lists the snapshots that exist, members of groups included.
func (b *Backend) Snapshots() ([]Snapshot, error) { return loadAll[Snapshot](b.path("snapshots")) }

// Snapshot returns one snapshot, or a NOT_FOUND error.
func (b *Backend) Snapshot(id string) (Snapshot, error) {
	s, err := load[Snapshot](b.snapshotPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return s, status.Errorf(codes.NotFound, "there is no snapshot %q", id)
	}
	return s, err
}

// SeedSnapshot makes a snapshot as a stranger would. Only its ID is required. It has the
// content of its source if that exists, and is otherwise empty.
func (b *Backend) SeedSnapshot(s Snapshot) error {
	if s.ID == "" || exists(b.snapshotPath(s.ID)) {
		return fmt.Errorf("seed snapshot %q: the ID is empty or taken", s.ID)
	}
	source, err := b.Volume(s.SourceID)
	if err := unlessNotFound(err); err != nil {
		return err
	}
	_, err = b.cut(s, source)
	return err
}

// RemoveSnapshot deletes a snapshot without a call.
func (b *Backend) RemoveSnapshot(id string) error {
	return errors.Join(unlessMissing(os.Remove(b.snapshotPath(id))), os.RemoveAll(b.dataPath(id)))
}

// cut copies the source, and only then lets the snapshot exist.
func (b *Backend) cut(s Snapshot, source Volume) (Snapshot, error) {
	s.Size, s.Created = cmp.Or(s.Size, source.Size, defaultSize), cmp.Or(s.Created, time.Now())
	s.Filesystem, s.FSType = source.Filesystem, source.FSType
	if err := b.copyData(source, s.ID); err != nil {
		return s, err
	}
	return s, save(b.snapshotPath(s.ID), s)
}

func (s Snapshot) message() *csi.Snapshot {
	m := &csi.Snapshot{
		SnapshotId: s.ID, SourceVolumeId: s.SourceID, GroupSnapshotId: s.GroupID, SizeBytes: s.Size,
		CreationTime: timestamppb.New(s.Created), ReadyToUse: !s.Unready,
	}
	if len(s.Topology) > 0 {
		m.AccessibleTopology = []*csi.Topology{{Segments: s.Topology}}
	}
	return m
}

// take makes the snapshot unless it exists, and brings it one call closer to being ready.
func (op *operation) take(want Snapshot) (Snapshot, error) {
	s, err := op.Snapshot(want.ID)
	if status.Code(err) == codes.NotFound {
		var source Volume
		if source, err = op.Volume(want.SourceID); err != nil {
			return s, err
		}
		if op.pretends() {
			want.Size, want.Created = source.Size, time.Now()
			return want, nil
		}
		if op.call.Settings.SnapshotTopology && want.Topology == nil {
			want.Topology = source.Topology
		}
		want.Unready = true
		s, err = op.cut(want, source)
	}
	if err != nil {
		return s, err
	}
	if s.SourceID != want.SourceID {
		return s, status.Errorf(codes.AlreadyExists, "snapshot %q exists, and is of volume %s", s.Name, s.SourceID)
	}
	s.Asked++
	s.Unready = s.Unready && s.Asked <= op.call.Settings.UnreadyCalls
	return s, save(op.snapshotPath(s.ID), s)
}

func firstWanted(r *csi.TopologyRequirement) map[string]string {
	if wanted := slices.Concat(r.GetPreferred(), r.GetRequisite()); len(wanted) > 0 {
		return wanted[0].GetSegments()
	}
	return nil
}

func (op *operation) createSnapshot(req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	s, err := op.take(Snapshot{
		ID: op.call.SnapshotID, Name: req.GetName(), SourceID: req.GetSourceVolumeId(),
		Parameters: req.GetParameters(), Topology: firstWanted(req.GetAccessibilityRequirements()),
	})
	return &csi.CreateSnapshotResponse{Snapshot: s.message()}, err
}

func (op *operation) deleteSnapshot() error {
	s, err := op.Snapshot(op.call.SnapshotID)
	switch {
	case err != nil || op.pretends():
		return unlessNotFound(err)
	case s.GroupID != "":
		return status.Errorf(codes.InvalidArgument, "snapshot %s is a member of %s", s.ID, s.GroupID)
	default:
		return op.RemoveSnapshot(s.ID)
	}
}

func (op *operation) listSnapshots(req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	all, err := op.Snapshots()
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s Snapshot) bool {
		return cmp.Or(req.GetSnapshotId(), s.ID) != s.ID || cmp.Or(req.GetSourceVolumeId(), s.SourceID) != s.SourceID
	})
	reply := &csi.ListSnapshotsResponse{}
	all, reply.NextToken, err = page(all, func(s Snapshot) string { return s.ID }, req, op.call.Settings)
	for _, s := range all {
		reply.Entries = append(reply.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: s.message()})
	}
	return reply, err
}

// pageRequest is the request of any listing.
type pageRequest interface {
	GetStartingToken() string
	GetMaxEntries() int32
}

// page selects from a list that is in the order of its keys.
func page[T any](all []T, id func(T) string, req pageRequest, s Settings) (selected []T, next string, err error) {
	after, ours := strings.CutPrefix(req.GetStartingToken(), tokenPrefix)
	if !ours && after != "" {
		return nil, "", status.Errorf(codes.Aborted, "the starting_token %q is not valid", after)
	}
	for _, item := range all {
		if n := len(selected); n > 0 && (n == int(req.GetMaxEntries()) || n == int(s.ListPage)) {
			return selected, tokenPrefix + key(id(selected[n-1])), nil
		}
		if key(id(item)) > after {
			selected = append(selected, item)
		}
	}
	return selected, "", nil
}
