package strict

import (
	"cmp"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// UnknownHealth is a type of ailment that no version of the specification has.
const UnknownHealth csi.VolumeHealthErrorType = 99

// Ailment is something that the plugin reports as wrong with a volume.
type Ailment struct {
	Type            csi.VolumeHealthErrorType // such as INACCESSIBLE, or [UnknownHealth]
	Reason, Message string
	// SeenBy limits it to the calls of the [Controller] or the [Node] service.
	SeenBy Role
}

// StorageAilment is something that nodes report as wrong with the back end.
type StorageAilment struct {
	Type            csi.StorageHealthErrorType
	Reason, Message string
	NodeID          string // empty for every node
}

// SetHealth replaces the volume's ailments. With none it is well. They change only what is reported.
func (b *Backend) SetHealth(id string, ailments ...Ailment) error {
	return b.locked(func() error { return save(b.path("health", key(id)+".json"), ailments) })
}

// SetStorageHealth replaces what NodeGetStorageHealth reports.
func (b *Backend) SetStorageHealth(ailments ...StorageAilment) error {
	return b.locked(func() error { return save(b.path("health", "storage.json"), ailments) })
}

func (b *Backend) volumeHealth(id string, service Role) (*csi.VolumeHealth, error) {
	if _, err := b.Volume(id); err != nil {
		return nil, err
	}
	ailments, err := load[[]Ailment](b.path("health", key(id)+".json"))
	health := &csi.VolumeHealth{VolumeId: id}
	for _, a := range ailments {
		if cmp.Or(a.SeenBy, service) == service {
			health.HealthStatuses = append(health.HealthStatuses, &csi.VolumeHealth_VolumeHealthEntry{Status: a.Type, Reason: a.Reason, Message: a.Message})
		}
	}
	return health, unlessMissing(err)
}

// listHealth leaves out the volumes that are well.
func (op *operation) listHealth(req *csi.ControllerListVolumeHealthRequest) (*csi.ControllerListVolumeHealthResponse, error) {
	all, err := op.Volumes()
	if err != nil {
		return nil, err
	}
	reply := &csi.ControllerListVolumeHealthResponse{}
	for _, v := range all {
		health, err := op.volumeHealth(v.ID, Controller)
		if err := unlessNotFound(err); err != nil {
			return nil, err
		}
		if len(health.GetHealthStatuses()) > 0 {
			reply.Entries = append(reply.Entries, health)
		}
	}
	reply.Entries, reply.NextToken, err = page(reply.GetEntries(), (*csi.VolumeHealth).GetVolumeId, req, op.call.Settings)
	return reply, err
}

func (op *operation) storageHealth() (*csi.NodeGetStorageHealthResponse, error) {
	ailments, err := load[[]StorageAilment](op.path("health", "storage.json"))
	reply := &csi.NodeGetStorageHealthResponse{}
	for _, a := range ailments {
		if cmp.Or(a.NodeID, op.NodeID) == op.NodeID {
			reply.BackendHealth = append(reply.BackendHealth, &csi.NodeGetStorageHealthResponse_StorageBackendHealth{Status: a.Type, Reason: a.Reason, Message: a.Message})
		}
	}
	return reply, unlessMissing(err)
}

// addCondition gives m the withdrawn VolumeCondition {abnormal = 1, message = 2} as its
// field 2, if the service advertises it.
func (op *operation) addCondition(m proto.Message, id string, service Role) error {
	if s := op.call.Settings; service == Node && !s.NodeCondition || service == Controller && !s.ControllerCondition {
		return nil
	}
	health, err := op.volumeHealth(id, service)
	var condition []byte
	text := "the volume is well"
	if ailments := health.GetHealthStatuses(); len(ailments) > 0 {
		condition = protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), 1)
		text = ailments[0].GetMessage()
	}
	condition = protowire.AppendString(protowire.AppendTag(condition, 2, protowire.BytesType), text)
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 2, protowire.BytesType), condition))
	return unlessNotFound(err)
}

func (op *operation) get() (*csi.ControllerGetVolumeResponse, error) {
	v, err := op.volume()
	if err != nil {
		return nil, err
	}
	state := &csi.ControllerGetVolumeResponse_VolumeStatus{PublishedNodeIds: slices.Sorted(maps.Keys(v.Attached))}
	return &csi.ControllerGetVolumeResponse{
		Volume: &csi.Volume{VolumeId: v.ID, CapacityBytes: v.Size, VolumeContext: v.Context}, Status: state,
	}, op.addCondition(state, v.ID, Controller)
}

func (op *operation) capacity() (*csi.GetCapacityResponse, error) {
	all, err := op.Volumes()
	left := cmp.Or(op.call.Settings.Capacity, 1<<40)
	for _, v := range all {
		left -= v.Size
	}
	return &csi.GetCapacityResponse{AvailableCapacity: max(left, 0)}, err
}

// DirectoryInodes is the total of inodes that a volume reports if it is a directory.
const DirectoryInodes = 1 << 20

func (op *operation) stats(req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	v, path, err := op.mountedAt(req.GetVolumePath())
	if err != nil {
		return nil, err
	}
	var info unix.Statfs_t
	if err := unix.Statfs(path, &info); err != nil {
		return nil, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	bytes := &csi.VolumeUsage{Unit: csi.VolumeUsage_BYTES, Total: v.Size - v.Unclaimed}
	inodes := &csi.VolumeUsage{Unit: csi.VolumeUsage_INODES, Total: DirectoryInodes}
	reply := &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{bytes, inodes}}
	switch {
	case v.Looped || isBlock(v.Staged[op.NodeID].Capability.VolumeCapability):
		reply.Usage = reply.GetUsage()[:1]
	case v.Filesystem:
		bytes.Total, bytes.Used, bytes.Available = int64(info.Blocks)*info.Bsize, int64(info.Blocks-info.Bfree)*info.Bsize, int64(info.Bavail)*info.Bsize
		inodes.Total, inodes.Used, inodes.Available = int64(info.Files), int64(info.Files-info.Ffree), int64(info.Ffree)
	default:
		err = filepath.Walk(op.Files(v.ID), func(_ string, entry fs.FileInfo, err error) error {
			if inodes.Used++; err == nil && entry.Mode().IsRegular() {
				bytes.Used += entry.Size()
			}
			return unlessMissing(err)
		})
		bytes.Available, inodes.Available = max(bytes.GetTotal()-bytes.GetUsed(), 0), inodes.GetTotal()-inodes.GetUsed()
	}
	return reply, cmp.Or(err, op.addCondition(reply, v.ID, Node))
}
