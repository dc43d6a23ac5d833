package strict

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// InvalidParameter is the one mutable parameter that create and modify refuse, with INVALID_ARGUMENT.
const InvalidParameter = "invalid"

func checkMutable(parameters map[string]string) error {
	if _, present := parameters[InvalidParameter]; present {
		return status.Errorf(codes.InvalidArgument, "the mutable parameter %q is not supported", InvalidParameter)
	}
	return nil
}

func (op *operation) modify(req *csi.ControllerModifyVolumeRequest) error {
	v, err := op.volume()
	if err = cmp.Or(err, checkMutable(req.GetMutableParameters())); err != nil || op.pretends() {
		return err
	}
	if v.Mutable == nil {
		v.Mutable = map[string]string{}
	}
	maps.Copy(v.Mutable, req.GetMutableParameters())
	return op.keep(v)
}

// grown returns the size that satisfies the range, which is never less than the volume has.
func (op *operation) grown(v Volume, r *csi.CapacityRange) (int64, error) {
	size := max(v.Size, cmp.Or(r.GetRequiredBytes(), r.GetLimitBytes()))
	if unit := op.call.Settings.traits().sizeUnit; unit > 0 {
		size = (size + unit - 1) / unit * unit
	}
	if limit := r.GetLimitBytes(); limit > 0 && size > limit {
		return 0, status.Errorf(codes.OutOfRange, "volume %s would have %d bytes, which is over the limit", v.ID, size)
	}
	if most := op.call.Settings.Capacity; most > 0 && size > most {
		return 0, status.Errorf(codes.OutOfRange, "no volume can have more than %d bytes", most)
	}
	return size, nil
}

func (op *operation) expand(req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	v, err := op.volume()
	if err != nil {
		return nil, err
	}
	size, err := op.grown(v, req.GetCapacityRange())
	if err != nil {
		return nil, err
	}
	s := op.call.Settings
	if s.Expand == ExpandOffline && size > v.Size && len(v.Attached)+len(v.Staged)+len(v.Published) > 0 {
		return nil, status.Errorf(codes.FailedPrecondition, "volume %s is in use", v.ID)
	}
	required := s.NodeExpand == NodeMustExpand || s.NodeExpand == NodeCannotExpand && s.boasts(Node, NodeExpand)
	reply := &csi.ControllerExpandVolumeResponse{CapacityBytes: size, NodeExpansionRequired: required}
	if op.pretends() {
		return reply, nil
	}
	if required {
		v.Unclaimed += size - v.Size
	}
	v.Size = size
	return reply, op.keep(v)
}

func (op *operation) expandOnNode(req *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	v, path, err := op.mountedAt(req.GetVolumePath())
	if err != nil {
		return nil, err
	}
	if !op.call.Settings.boasts(Controller, Expand) {
		if v.Size, err = op.grown(v, req.GetCapacityRange()); err != nil {
			return nil, err
		}
	} else if req.GetCapacityRange().GetRequiredBytes() > v.Size {
		return nil, status.Errorf(codes.OutOfRange, "volume %s has only %d bytes", v.ID, v.Size)
	}
	reply := &csi.NodeExpandVolumeResponse{CapacityBytes: v.Size}
	if op.pretends() {
		return reply, nil
	}
	if err := op.growImage(v, path); err != nil {
		return nil, err
	}
	v.Unclaimed = 0
	return reply, op.keep(v)
}

// growImage makes a volume's devices, and a real file system at path, as large as the volume.
func (b *Backend) growImage(v Volume, path string) error {
	info, err := os.Stat(b.Image(v.ID))
	if err != nil || info.Size() > v.Size {
		return unlessMissing(err)
	}
	if err := os.Truncate(b.Image(v.ID), v.Size); err != nil {
		return err
	}
	devices, err := b.loops(v.ID)
	for _, device := range devices {
		err = errors.Join(err, control(device, os.O_RDONLY, func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_SET_CAPACITY, 0) }))
	}
	switch {
	case err != nil || len(devices) == 0 || v.FSType == "" || !isDir(path):
		return err
	case v.FSType == "xfs":
		return runTool("xfs_growfs", path)
	case v.FSType == "btrfs":
		return runTool("btrfs", "filesystem", "resize", "max", path)
	default:
		return runTool("resize2fs", devices[0])
	}
}

// mountedAt returns the volume, and where it is mounted, if path is its target or its staging directory.
func (op *operation) mountedAt(path string) (Volume, string, error) {
	v, err := op.volume()
	if err != nil {
		return v, "", err
	}
	if _, published := v.Published[path]; published {
		return v, path, nil
	}
	use, staged := v.Staged[op.NodeID]
	if at := op.call.Settings.stagedAt(path); staged && (isMountPoint(at) || isBlock(use.Capability.VolumeCapability) && isDir(path)) {
		return v, at, nil
	}
	return v, "", status.Errorf(codes.NotFound, "volume %s is not at %s", v.ID, path)
}

// giveToGroup opens the top directory of a new mount to the request's mount group, if it has one.
func (op *operation) giveToGroup(path string) error {
	group := capabilityOf(op.call.Request).GetMount().GetVolumeMountGroup()
	if group == "" {
		return nil
	}
	gid, err := strconv.Atoi(group)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "the mount group %q is no number", group)
	}
	info, err := os.Stat(path)
	if err == nil {
		err = errors.Join(os.Chown(path, -1, gid), os.Chmod(path, info.Mode()|0o070|os.ModeSetgid))
	}
	if errors.Is(err, unix.EROFS) {
		return nil
	}
	return err
}
