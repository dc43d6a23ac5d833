package strict

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// fill gives a new volume the content, and by default the size, of the request's source.
func (op *operation) fill(v *Volume, req *csi.CreateVolumeRequest) error {
	source, err := op.origin(req)
	if err != nil || source.ID == "" {
		return err
	}
	if req.GetCapacityRange() == nil {
		v.Size = source.Size
	}
	if v.Size < source.Size {
		return status.Errorf(codes.OutOfRange, "the source has %d bytes", source.Size)
	}
	v.Source, v.Filesystem, v.FSType = source.ID, source.Filesystem, source.FSType
	if source.Topology != nil {
		v.Topology = source.Topology
	}
	if op.pretends() {
		return nil
	}
	return op.copyData(source, v.ID)
}

func sourceID(req *csi.CreateVolumeRequest) string {
	source := req.GetVolumeContentSource()
	return source.GetSnapshot().GetSnapshotId() + source.GetVolume().GetVolumeId()
}

// origin describes the request's source as a volume. Only a snapshot's topology binds the copy.
func (op *operation) origin(req *csi.CreateVolumeRequest) (Volume, error) {
	switch source := req.GetVolumeContentSource(); {
	case source.GetVolume() != nil:
		v, err := op.Volume(sourceID(req))
		v.Topology = nil
		return v, err
	case source.GetSnapshot() == nil:
		return Volume{}, nil
	}
	s, err := op.Snapshot(sourceID(req))
	switch requisite := req.GetAccessibilityRequirements().GetRequisite(); {
	case err != nil:
	case s.Unready:
		err = status.Errorf(codes.Unavailable, "snapshot %s is not ready", s.ID)
	case len(s.Topology) > 0 && len(requisite) > 0 && !reaches(requisite, s.Topology):
		err = status.Errorf(codes.ResourceExhausted, "snapshot %s can be restored only in %v", s.ID, s.Topology)
	}
	return Volume{ID: s.ID, Size: s.Size, Filesystem: s.Filesystem, FSType: s.FSType, Topology: s.Topology}, err
}

func reaches(wanted []*csi.Topology, segments map[string]string) bool {
	return slices.ContainsFunc(wanted, func(t *csi.Topology) bool { return maps.Equal(t.GetSegments(), segments) })
}

// copyData replaces the data under an ID with the source's. Nothing is frozen: the copy
// has what was written before it began, and perhaps more.
func (b *Backend) copyData(source Volume, id string) error {
	if err := os.RemoveAll(b.dataPath(id)); err != nil {
		return err
	}
	for target, use := range source.Published {
		if block := isBlock(use.Capability.VolumeCapability); block && isMountPoint(target) {
			_ = control(target, os.O_RDONLY, unix.Fsync)
		} else if source.Filesystem && isMountPoint(target) {
			_ = control(target, os.O_RDONLY, unix.Syncfs)
		}
	}
	if err := os.MkdirAll(b.Files(id), 0o755); err != nil {
		return err
	}
	from := b.dataPath(source.ID)
	return filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			err = copyEntry(path, b.dataPath(id)+strings.TrimPrefix(path, from), info)
		}
		return unlessMissing(err) // the volume's user has just removed it
	})
}

func copyEntry(from, to string, info fs.FileInfo) (err error) {
	stat := info.Sys().(*syscall.Stat_t)
	switch info.Mode().Type() {
	case fs.ModeDir:
		err = os.MkdirAll(to, 0o700)
	case fs.ModeSymlink:
		link, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return errors.Join(os.Symlink(link, to), os.Lchown(to, int(stat.Uid), int(stat.Gid)))
	case 0:
		err = copySparse(from, to, info.Size())
	default:
		err = unix.Mknod(to, stat.Mode, int(stat.Rdev))
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Lchown(to, int(stat.Uid), int(stat.Gid)), os.Chmod(to, info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func copySparse(from, to string, size int64) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	defer out.Close()
	for start, end := int64(0), int64(0); err == nil; {
		if start, err = in.Seek(end, unix.SEEK_DATA); err == nil {
			end, err = in.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(out, start), io.NewSectionReader(in, start, end-start))
		}
	}
	if !errors.Is(err, unix.ENXIO) {
		return err
	}
	return out.Truncate(size)
}
