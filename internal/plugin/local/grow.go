package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

// growFile lies beside an image from before it grows until its file system has filled it.
const growFile = "grow"

func (v volume) growPath() string { return filepath.Join(filepath.Dir(v.image), growFile) }

func (v volume) owesGrowth() bool {
	_, err := os.Stat(v.growPath())
	return err == nil
}

func (v volume) settleGrowth() error {
	if err := os.Remove(v.growPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ControllerExpandVolume lengthens the image. Devices and file systems follow on the node.
func (c *controller) ControllerExpandVolume(_ context.Context, req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	r := req.GetCapacityRange()
	if req.GetVolumeId() == "" || r.GetRequiredBytes() == 0 && r.GetLimitBytes() == 0 {
		return nil, status.Error(codes.InvalidArgument, "volume_id and capacity_range are required")
	}
	v, err := c.store.get(service.VolumeID(req.GetVolumeId()))
	if err != nil {
		return nil, err
	}
	if limit := r.GetLimitBytes(); 0 < limit && limit < v.size {
		return nil, status.Errorf(codes.OutOfRange, "volume %s has %d bytes, and cannot shrink to %d", v.id, v.size, limit)
	}
	size, err := sizeFor(&csi.CapacityRange{RequiredBytes: cmp.Or(r.GetRequiredBytes(), v.size), LimitBytes: r.GetLimitBytes()}, "the volume", v.size)
	if err != nil {
		return nil, err
	}
	if size > v.size {
		err = lengthen(v, size)
	}
	if err == nil {
		err = syncPath(v.image)
	}
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: size, NodeExpansionRequired: true}, c.store.explain("grow volume "+string(v.id), err)
}

func lengthen(v volume, size int64) error {
	if err := writeFile(v.growPath(), nil, 0); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := syncPath(filepath.Dir(v.image)); err != nil {
		return err
	}
	return os.Truncate(v.image, size)
}

func (n *node) NodeExpandVolume(_ context.Context, req *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	v, _, err := n.volumeAt(req.GetVolumeId(), req.GetVolumePath())
	if err != nil {
		return nil, err
	}
	if least := req.GetCapacityRange().GetRequiredBytes(); least > v.size {
		return nil, status.Errorf(codes.OutOfRange, "volume %s has %d bytes: the controller must first grow it to %d", v.id, v.size, least)
	}
	return &csi.NodeExpandVolumeResponse{CapacityBytes: v.size}, growOnline(v)
}

// growOnline makes the volume's devices, and its file system if that is mounted, fill the image.
func growOnline(v volume) error {
	if !v.owesGrowth() {
		return nil
	}
	if err := refreshLoops(v.image); err != nil {
		return err
	}
	root, err := openRoot(v)
	if root == nil {
		return err
	}
	defer root.Close()
	f, _, err := filesystemFor(v, "")
	if err != nil {
		return err
	}
	if f.growsOnlyOffline() {
		return growthAwaitsMount(v)
	}
	if err = f.resize(v, root); err == nil {
		err = unix.Syncfs(int(root.Fd()))
	}
	switch {
	case errors.Is(err, unix.EROFS):
		return status.Errorf(codes.FailedPrecondition, "volume %s is mounted read-only, and grows at its next writable mount", v.id)
	case err != nil:
		return fmt.Errorf("grow the %s of volume %s: %w", f.name, v.id, err)
	}
	return v.settleGrowth()
}

func growthAwaitsMount(v volume) error {
	return status.Errorf(codes.FailedPrecondition,
		"ext4 cannot grow while mounted, because the plugin lacks CAP_SYS_RESOURCE: volume %s grows at its next mount, if there is room to copy it", v.id)
}

// refreshLoops has the device of path, and the read-only view on that, see a new size.
func refreshLoops(path string) error {
	l, err := findLoop(path)
	if l == nil {
		return err
	}
	defer l.Close()
	if err := unix.IoctlSetInt(int(l.Fd()), unix.LOOP_SET_CAPACITY, 0); err != nil {
		return fmt.Errorf("grow %s: %w", l.Name(), err)
	}
	return refreshLoops(l.Name())
}

// growBeforeMount grows an ext4 that cannot grow once mounted. An interrupted resize2fs
// leaves damage, so it works on a copy, which then replaces the image.
func (s store) growBeforeMount(v volume, f filesystem) error {
	if !v.owesGrowth() || !f.growsOnlyOffline() {
		return nil
	}
	if err := checkUnused(v.id, v.image); err != nil {
		return err
	}
	err := s.install(v.id, v.image, func(image string) error {
		if _, err := copyImage(v.image, image); err != nil {
			return err
		}
		return growOffline(image, v.size)
	})
	if err != nil {
		return err
	}
	return v.settleGrowth()
}
