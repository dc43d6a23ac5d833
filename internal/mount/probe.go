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

// View is where a process has a volume.
type View struct {
	PID   int
	Paths []model.TaskPath
}

// Question is one look at a target. It is exported for the proxy's sake, as is [Answer].
type Question struct {
	Target  model.HostPath
	View    View
	Measure bool
}

// Answer is what a look has found.
type Answer struct {
	Host, Task model.Sight
	Sample     *model.Sample
}

// survey takes the process first, so that a look that hangs does not keep the host's mount busy.
func (q Question) survey() (a Answer) {
	for _, path := range q.View.Paths {
		a.Task = a.Task.Worse(lookInside(q.View.PID, path, q.Target))
	}
	if a.Host = lookAt(q.Target); q.Measure && a.Host.State == model.MountAlive {
		a.Sample = measure(q.Target)
	}
	return a
}

// Eye looks at a mount again and again. A look that hangs cannot be stopped, so no other
// begins until it has ended: an eye never holds more than one thread.
type Eye struct {
	busy atomic.Bool
	// known is the target that the eye has found not to be FUSE. It is the busy look's.
	known model.HostPath
	// proxied is set for good once a target may have been.
	proxied bool
}

func (e *Eye) ask(ctx context.Context, q Question) Answer {
	hung := model.Sight{State: model.MountHung, Words: "it does not answer"}
	if e.busy.Swap(true) {
		return Answer{Host: hung, Task: hung}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	a, err := touch(ctx, func() (Answer, error) {
		defer e.busy.Store(false)
		// Only a probe is frequent enough to spare itself the mount table.
		if !e.proxied && (e.known != q.Target || len(q.View.Paths) == 0) {
			e.known, e.proxied = q.Target, mayBeFUSE(q.Target, q.View)
		}
		if e.proxied {
			return q.surveyByProxy(), nil
		}
		return q.survey(), nil
	})
	if err != nil {
		return Answer{Host: hung, Task: hung}
	}
	return a
}

// Look probes the filesystem at the target, as the host sees it and as the process does.
func (e *Eye) Look(ctx context.Context, target model.HostPath, view View) (host, task model.Sight) {
	a := e.ask(ctx, Question{Target: target, View: view})
	return a.Host, a.Task
}

// Measure says how full the filesystem at the target is, or returns nil.
func (e *Eye) Measure(ctx context.Context, target model.HostPath) *model.Sample {
	return e.ask(ctx, Question{Target: target, Measure: true}).Sample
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

func measure(target model.HostPath) *model.Sample {
	var info unix.Statfs_t
	if unix.Statfs(string(target), &info) != nil {
		return nil
	}
	unit := info.Frsize
	return &model.Sample{
		Bytes:  model.Amount{Total: int64(info.Blocks) * unit, Used: int64(info.Blocks-info.Bfree) * unit, Available: int64(info.Bavail) * unit},
		Inodes: model.Amount{Total: int64(info.Files), Used: int64(info.Files - info.Ffree), Available: int64(info.Ffree)},
		At:     time.Now(),
	}
}
