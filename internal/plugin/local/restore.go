package local

import (
	"cmp"
	"encoding/binary"
	"os"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/service"
)

// origin is what a volume was copied from. It is zero for one that began blank.
type origin struct {
	Snapshot string           `json:"snapshot,omitempty"`
	Volume   service.VolumeID `json:"volume,omitempty"`
}

func originOf(source *csi.VolumeContentSource) (origin, error) {
	o := origin{Snapshot: source.GetSnapshot().GetSnapshotId(), Volume: service.VolumeID(source.GetVolume().GetVolumeId())}
	if source != nil && o == (origin{}) {
		return o, status.Error(codes.InvalidArgument, "volume_content_source must name a snapshot or a volume")
	}
	return o, nil
}

// createCopy restores a snapshot or clones a volume. The copy owes nothing to either.
func (s store) createCopy(r record, n needs, sizes *csi.CapacityRange) (volume, error) {
	var source volume
	var owed bool
	var fill func(image string) error
	if r.Origin.Snapshot != "" {
		t, i, err := s.getSnapshot(r.Origin.Snapshot)
		if err != nil {
			return volume{}, err
		}
		source = volume{id: service.VolumeID(r.Origin.Snapshot), image: memberImage(s.setPath(t.id), i), size: t.Members[i].Size}
		source.FSType, owed = t.Members[i].FSType, t.Members[i].OwesGrowth
		fill = func(image string) error {
			_, err := copyImage(source.image, image)
			return err
		}
	} else {
		if r.Origin.Volume == service.IDFor(r.Name) {
			return volume{}, status.Errorf(codes.NotFound, "there is no volume %q on this node", r.Origin.Volume)
		}
		held, unlock, err := s.hold(r.Origin.Volume)
		if err != nil {
			return volume{}, err
		}
		defer unlock()
		source, owed = held, held.owesGrowth()
		fill = func(image string) error { return s.cut([]volume{held}, []string{image}) }
	}
	if limit := sizes.GetLimitBytes(); 0 < limit && limit < source.size {
		return volume{}, status.Errorf(codes.OutOfRange, "the source has %d bytes, and the limit is %d: a copy cannot be smaller", source.size, limit)
	}
	size, err := sizeFor(&csi.CapacityRange{RequiredBytes: max(sizes.GetRequiredBytes(), source.size), LimitBytes: sizes.GetLimitBytes()}, "a copy", 0)
	if err != nil {
		return volume{}, err
	}
	var f filesystem
	if n.mount {
		var blank bool
		if f, blank, err = filesystemFor(source, n.fsType); status.Code(err) == codes.FailedPrecondition {
			return volume{}, status.Errorf(codes.InvalidArgument, "the source does not fit: %s", status.Convert(err).Message())
		} else if err != nil {
			return volume{}, err
		}
		if r.FSType = f.name; blank {
			f = filesystem{}
		}
	}
	r.FSType = cmp.Or(r.FSType, source.FSType)
	return s.create(r, func(image string) error {
		if err := fill(image); err != nil {
			return err
		}
		return adapt(image, f, size, owed || size > source.size)
	})
}

// adapt makes a volume of a copy that is still in scratch. f is zero unless it is to be mounted.
func adapt(image string, f filesystem, size int64, grow bool) error {
	err := os.Truncate(image, size)
	if err == nil && f.name == "btrfs" {
		err = renameBtrfs(image)
	}
	switch {
	case err != nil || !grow:
	case f.growsOnlyOffline():
		err = growOffline(image, size)
	default:
		err = writeFile(filepath.Join(filepath.Dir(image), growFile), nil, 0)
	}
	if err != nil {
		return err
	}
	return syncPath(image)
}

// renameBtrfs gives a copy its own UUID, without which a kernel before 6.7 takes it for
// its source. A log that awaits replay would not survive that, so such a copy keeps its UUID.
func renameBtrfs(image string) error {
	const logRootOffset = 0x10060
	logRoot, err := readAt(image, logRootOffset, 8)
	if err != nil || binary.LittleEndian.Uint64(logRoot) != 0 {
		return err
	}
	return runOn(image, "btrfstune", "btrfs-progs", "-f", "-m")
}

func readAt(path string, offset int64, length int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, length)
	_, err = file.ReadAt(data, offset)
	return data, err
}
