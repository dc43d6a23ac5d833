package strict

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Each step is recorded before its mount and forgotten after its unmount, and whether
// to mount is asked of the kernel, so a repeat finishes what a kill interrupted.

func (op *operation) stage(req *csi.NodeStageVolumeRequest) error {
	v, err := op.recordStage(req)
	staging, c := req.GetStagingTargetPath(), req.GetVolumeCapability()
	if err != nil || c.GetBlock() != nil {
		return err
	}
	return op.mountOnce(staging, func() error { return op.show(&v, c.GetMount(), staging, false) })
}

// show mounts the volume's content at path, behind the node's grant if detach is to fence.
func (op *operation) show(v *Volume, options *csi.VolumeCapability_MountVolume, path string, readOnly bool) error {
	if !op.call.Settings.Fences {
		return op.mountVolume(v, options, path, readOnly)
	}
	if v.Filesystem {
		return fmt.Errorf("volume %s is a real file system, which cannot be fenced", v.ID)
	}
	return op.startFUSE(op.Files(v.ID), path, readOnly, op.grantPath(v.ID, op.NodeID))
}

func (op *operation) recordStage(req *csi.NodeStageVolumeRequest) (Volume, error) {
	v, err := op.volume()
	if err != nil {
		return v, err
	}
	use := Use{NodeID: op.NodeID, Capability: Capability{req.GetVolumeCapability()}}
	if err := cmp.Or(op.checkAttached(v), checkRepeat(v.Staged, op.NodeID, use)); err != nil {
		return v, err
	}
	if staging := req.GetStagingTargetPath(); !isDir(staging) {
		return v, fmt.Errorf("the staging directory %s does not exist", staging)
	}
	v.Staged = with(v.Staged, op.NodeID, use)
	return v, op.keep(v)
}

func (op *operation) checkAttached(v Volume) error {
	if _, attached := v.Attached[op.NodeID]; !attached && !op.call.Settings.NoAttach {
		return status.Errorf(codes.FailedPrecondition, "volume %s is not attached to node %s", v.ID, op.NodeID)
	}
	return nil
}

func (op *operation) publish(req *csi.NodePublishVolumeRequest) error {
	target, c, readOnly := req.GetTargetPath(), req.GetVolumeCapability(), req.GetReadonly()
	return op.publishWith(req, func(v *Volume) error {
		switch {
		case c.GetBlock() != nil:
			return op.mountDevice(v, target, readOnly)
		case op.call.Settings.NoStage:
			return op.show(v, c.GetMount(), target, readOnly)
		default:
			return bind(req.GetStagingTargetPath(), target, readOnly)
		}
	})
}

// publishWith records the publication, makes its target and leaves the mount itself to the caller.
func (op *operation) publishWith(req *csi.NodePublishVolumeRequest, mount func(*Volume) error) error {
	v, err := op.volume()
	if err != nil {
		return err
	}
	target, c := req.GetTargetPath(), req.GetVolumeCapability()
	use := Use{NodeID: op.NodeID, Capability: Capability{c}, ReadOnly: req.GetReadonly()}
	if err := cmp.Or(op.checkAttached(v), checkRepeat(v.Published, target, use)); err != nil {
		return err
	}
	if _, staged := v.Staged[op.NodeID]; !staged && !op.call.Settings.NoStage {
		return status.Errorf(codes.FailedPrecondition, "volume %s is not staged on node %s", v.ID, op.NodeID)
	}
	v.Published = with(v.Published, target, use)
	if err := op.keep(v); err != nil {
		return err
	}
	if op.call.Settings.traits().makesParents {
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
	}
	if err := makeTarget(target, c); err != nil {
		return err
	}
	return op.mountOnce(target, func() error { return mount(&v) })
}

func makeTarget(path string, c *csi.VolumeCapability) (err error) {
	if c.GetBlock() != nil {
		err = unix.Mknod(path, unix.S_IFREG|0o600, 0)
	} else {
		err = unix.Mkdir(path, 0o755)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("make the target %s: %w", path, err)
	}
	return nil
}

// mountOnce calls mount, unless path has a mount already or the call is to lie.
func (op *operation) mountOnce(path string, mount func() error) error {
	switch {
	case op.pretends() || isMountPoint(path):
		return nil
	case op.fault.Lie == Hide:
		return op.hideouts.open(op.life, path, mount)
	default:
		if err := mount(); err != nil {
			return err
		}
		return op.giveToGroup(path)
	}
}

func (op *operation) unpublish(req *csi.NodeUnpublishVolumeRequest) error {
	return op.unpublishWith(req, op.stopFUSE)
}

func (op *operation) unpublishWith(req *csi.NodeUnpublishVolumeRequest, unmount func(target string) error) error {
	target := req.GetTargetPath()
	if !op.pretends() {
		op.hideouts.close(target)
		err := unmount(target)
		if err == nil && !op.call.Settings.traits().leavesTarget {
			err = unlessMissing(os.Remove(target))
		}
		if err != nil {
			return err
		}
	}
	return op.forget(func(v *Volume) { delete(v.Published, target) })
}

func (op *operation) unstage(req *csi.NodeUnstageVolumeRequest) error {
	return op.unstageWith(req, op.stopFUSE)
}

func (op *operation) unstageWith(req *csi.NodeUnstageVolumeRequest, undo func(staged string) error) error {
	if staged := op.call.Settings.stagedAt(req.GetStagingTargetPath()); !op.pretends() {
		op.hideouts.close(staged)
		if err := undo(staged); err != nil {
			return err
		}
	}
	return op.forget(func(v *Volume) { delete(v.Staged, op.NodeID) })
}

// publishedHere reports whether the volume has a publication on this node.
func (op *operation) publishedHere(v Volume) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.Published)), func(use Use) bool { return use.NodeID == op.NodeID })
}

func (op *operation) forget(step func(*Volume)) error {
	v, err := op.volume()
	if err != nil {
		return unlessNotFound(err)
	}
	step(&v)
	if held := op.call.Settings.traits().stagesDevices && len(v.Staged) > 0; !held && !op.pretends() {
		if err := op.releaseIdleLoop(&v); err != nil {
			return err
		}
	}
	return op.keep(v)
}
