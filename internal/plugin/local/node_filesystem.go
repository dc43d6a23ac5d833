package local

import (
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
)

// stageFilesystem mounts the volume at staging. Only the mount holds the loop device,
// so neither a crash nor the end of a namespace can leak it. A file system that cannot
// grow is mounted as it is, and goes on owing its growth.
func (n *node) stageFilesystem(v volume, staging string, options *csi.VolumeCapability_MountVolume) error {
	if staged, ours, err := mountOf(v, staging); err != nil {
		return err
	} else if staged != nil {
		if !ours || options.GetFsType() != "" && options.GetFsType() != staged.FSType {
			return mountpoint.Occupied(staging)
		}
		n.tolerate(v, growOnline(v))
		return nil
	}

	f, err := ensureFormatted(n.store, v, options.GetFsType())
	if err != nil {
		return err
	}
	n.tolerate(v, n.store.growBeforeMount(v, f))
	l, err := ensureLoop(v.image, unix.LO_FLAGS_AUTOCLEAR)
	if err != nil {
		return err
	}
	defer l.Close()
	if l.pinned() {
		return status.Errorf(codes.FailedPrecondition, "volume %s is in use as the block device %s", v.id, l.Name())
	}
	flags := options.GetMountFlags()
	if f.name == "xfs" && v.Origin != (origin{}) {
		flags = slices.Concat(flags, []string{"nouuid"}) // it has its source's
	}
	if err := mountDevice(l.Name(), staging, f.name, flags); err != nil {
		return err
	}
	n.tolerate(v, growOnline(v))
	return nil
}

func (n *node) tolerate(v volume, growth error) {
	if growth != nil {
		n.log.Warn("the file system has not grown", "volume", v.id, "error", growth)
	}
}

func ensureFormatted(s store, v volume, fsType string) (filesystem, error) {
	f, blank, err := filesystemFor(v, fsType)
	if err != nil {
		return f, err
	}
	if !blank {
		// The call that formatted it may have died before its rename was durable.
		return f, syncPath(filepath.Dir(v.image))
	}
	// A loop device may hold writes that have not reached the image, so it is proven
	// blank only once there is none.
	if err := checkUnused(v.id, v.image); err != nil {
		return f, err
	}
	if f, blank, err = filesystemFor(v, fsType); err != nil || !blank {
		return f, err
	}
	return f, s.format(v, f)
}

func publishFilesystem(v volume, staging, target string, readOnly bool) error {
	staged, ours, err := mountOf(v, staging)
	if err != nil {
		return err
	}
	if !ours {
		return errNotStaged(v)
	}
	readOnly = readOnly || mountpoint.ReadOnly(staged)
	if published, err := mountpoint.At(target); err != nil {
		return err
	} else if published != nil {
		if published.Source != staged.Source || mountpoint.ReadOnly(published) != readOnly {
			return mountpoint.Occupied(target)
		}
		return nil
	}
	if err := mountpoint.Make(target); err != nil {
		return err
	}
	return bind(staging, target, readOnly)
}

// mountOf returns the mount at path, if any, and whether it is the volume's file system.
func mountOf(v volume, path string) (m *mountinfo.Info, ours bool, err error) {
	if m, err = mountpoint.At(path); m == nil {
		return nil, false, err
	}
	l, err := findLoop(v.image)
	if l == nil {
		return m, false, err
	}
	defer l.Close()
	// The device number that btrfs reports is not its device's.
	return m, m.Source == l.Name(), nil
}
