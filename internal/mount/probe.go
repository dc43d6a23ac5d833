package mount

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// probeTimeout is how long a mount may take to answer before it counts as hung.
const probeTimeout = 5 * time.Second

// patientTypes fail with EIO while their server is away, and work again once it is back.
var patientTypes = []string{"nfs", "nfs4", "cifs", "smb3", "ceph"}

var errBusy = errors.New("an earlier look has not ended")

// Eye looks at a mount again and again. A look that hangs cannot be stopped, so no other
// begins until it has ended: an eye never holds more than one thread.
type Eye struct{ busy atomic.Bool }

func glance[T any](ctx context.Context, e *Eye, access func() (T, error)) (none T, _ error) {
	if e.busy.Swap(true) {
		return none, errBusy
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return touch(ctx, func() (T, error) {
		defer e.busy.Store(false)
		return access()
	})
}

// View is where a process has a volume.
type View struct {
	PID   int
	Paths []model.TaskPath
}

// Look probes the filesystem at the target, as the process sees it and as the host does.
// The process comes first, so that a look that hangs does not keep the host's mount busy.
func (e *Eye) Look(ctx context.Context, target model.HostPath, view View) (host, task model.Sight) {
	sights, err := glance(ctx, e, func() (sights [2]model.Sight, _ error) {
		for _, path := range view.Paths {
			sights[1] = sights[1].Worse(lookInside(view.PID, path, target))
		}
		sights[0] = lookAt(target)
		return sights, nil
	})
	if err != nil {
		hung := model.Sight{State: model.MountHung, Words: "it does not answer"}
		return hung, hung
	}
	return sights[0], sights[1]
}

func lookAt(target model.HostPath) model.Sight {
	gone := model.Sight{State: model.MountGone, Words: "the host no longer has it mounted"}
	fd, err := unix.Open(string(target), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return gone
	} else if err != nil {
		return sightOf(err, target)
	}
	defer unix.Close(fd)
	var stat unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &stat) == nil &&
		stat.Attributes_mask&^stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return gone
	}
	return examine(fd, target)
}

// lookInside goes through the process's root, whose bind may be of an earlier mount than the host's.
func lookInside(pid int, path model.TaskPath, target model.HostPath) model.Sight {
	root, err := unix.Open(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return model.Sight{}
	}
	defer unix.Close(root)
	fd, err := openBeneath(root, string(path), unix.O_PATH, unix.RESOLVE_IN_ROOT)
	if err != nil {
		return sightOf(err, target)
	}
	defer unix.Close(fd)
	return examine(fd, target)
}

// examine uses statfs, which unlike stat is never answered from a cache.
func examine(fd int, target model.HostPath) model.Sight {
	var info unix.Statfs_t
	err := unix.Fstatfs(fd, &info)
	if err == nil && (info.Type == unix.EXT4_SUPER_MAGIC || info.Type == unix.XFS_SUPER_MAGIC) && isShutDown(model.HostPath(fdPath(fd))) {
		return model.Sight{State: model.MountDead, Words: "its filesystem is shut down"}
	}
	return sightOf(err, target)
}

func sightOf(err error, target model.HostPath) model.Sight {
	switch {
	case err == nil:
		return model.Sight{State: model.MountAlive}
	case errors.Is(err, unix.ENOTCONN), errors.Is(err, unix.ESTALE):
		return model.Sight{State: model.MountDead, Words: err.Error()}
	case errors.Is(err, unix.ETIMEDOUT), errors.Is(err, unix.EHOSTDOWN), errors.Is(err, unix.EIO) && isPatient(target):
		return model.Sight{State: model.MountHung, Words: "its server does not answer"}
	case errors.Is(err, unix.EIO):
		return model.Sight{State: model.MountFailing, Words: err.Error()}
	default:
		return model.Sight{}
	}
}

func isPatient(target model.HostPath) bool {
	mounts, _ := read("self") // Without the table, the type is not known to be one.
	m := mounts.at(string(target))
	return m != nil && slices.Contains(patientTypes, m.FSType)
}

// Measure says how full the filesystem at the target is, or returns nil.
func (e *Eye) Measure(ctx context.Context, target model.HostPath) *model.Sample {
	sample, _ := glance(ctx, e, func() (*model.Sample, error) { // There is no sample on any failure.
		var info unix.Statfs_t
		if lookAt(target).State != model.MountAlive || unix.Statfs(string(target), &info) != nil {
			return nil, nil
		}
		unit := info.Frsize
		return &model.Sample{
			Bytes:  model.Amount{Total: int64(info.Blocks) * unit, Used: int64(info.Blocks-info.Bfree) * unit, Available: int64(info.Bavail) * unit},
			Inodes: model.Amount{Total: int64(info.Files), Used: int64(info.Files - info.Ffree), Available: int64(info.Ffree)},
			At:     time.Now(),
		}, nil
	})
	return sample
}
