package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/store"
)

// littleSpace draws a warning.
const littleSpace = 1 << 30

func (e *exam) layout() layout.Root { return layout.Root(filepath.Join(e.dataDir, "client")) }

// agent returns the process that holds the data directory's lock, or zero. It is negative if that is out of sight.
func (e *exam) agent() int {
	file, err := os.Open(filepath.Join(e.dataDir, "agent.lock"))
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	if lock.Pid == 0 {
		return -1
	}
	return int(lock.Pid)
}

// elsewhere reports whether an agent runs whose mounts are not the ones to be seen from here.
func (e *exam) elsewhere() bool {
	pid := e.agent()
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	return pid != 0 && ours != theirs
}

func (e *exam) disk() {
	const elsewhere = "Choose another data_dir, such as /var/lib/berth."
	var disk unix.Statfs_t
	info, err := os.Stat(e.existing)
	if err == nil {
		err = unix.Statfs(e.existing, &disk)
	}
	free := disk.Bavail * uint64(disk.Bsize)
	switch {
	case err != nil:
		e.note(Unchecked, asRoot, "cannot look at %s: %v", e.existing, err)
	case !info.IsDir():
		e.note(Failed, elsewhere, "%s is not a directory", e.existing)
	case disk.Flags&unix.ST_RDONLY != 0:
		e.note(Failed, "Mount it writable. "+elsewhere, "%s is on a read-only filesystem", e.dataDir)
	case disk.Blocks > 0 && (disk.Bfree == 0 || e.Server.Enabled && store.Cramped(free)):
		e.note(Failed, "Free space there; nothing that was stored is lost.", "%s has only %s free, so writes are refused", e.dataDir, humanize.IBytes(free))
	case disk.Files > 0 && disk.Ffree == 0:
		e.note(Failed, "Remove files there.", "%s has no free inode", e.dataDir)
	case disk.Blocks > 0 && free < littleSpace:
		e.note(Warning, "Free space there. Logs and the volumes of the plugin local grow on it.", "%s has only %s free", e.dataDir, humanize.IBytes(free))
	default:
		e.ok("%s has %s free", e.dataDir, humanize.IBytes(free))
	}
	if disk.Type == unix.TMPFS_MAGIC {
		e.note(Warning, elsewhere, "%s is in memory, and will not outlast a reboot", e.dataDir)
	}
	if shown := e.Exec.Shows(e.dataDir); e.Client.Enabled && shown != "" {
		e.note(Failed, elsewhere, "the agent refuses %s, since every exec task sees %s", e.dataDir, shown)
	}
}

// mounts reads the journal between two readings of the mount table. The journal gains a
// mount before it is made and loses it after it has gone, so it has every lasting one of the agent's.
func (e *exam) mounts() {
	if e.elsewhere() {
		e.note(Unchecked, "Run `berth doctor` in the agent's mount namespace, as with nsenter.", "the agent's mounts cannot be seen from here")
		return
	}
	before, beforeErr := mount.Points(model.HostPath(e.dataDir))
	records, err := journal.Peek(string(e.layout().Journal()))
	after, afterErr := mount.Points(model.HostPath(e.dataDir))
	switch {
	case problem.Is(err, problem.NodeFault):
		e.note(Failed, problem.From(err).WayOut, "%s", problem.From(err).Summary())
		return
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR):
		if why := journal.Lost(string(e.layout().Journal()), layout.Traces()); why != nil {
			e.note(Failed, why.WayOut, "%s", why.Summary())
		}
		err = nil
	}
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		e.note(Unchecked, asRoot, "cannot tell who owns the mounts beneath %s: %v", e.dataDir, err)
		return
	}
	strays := 0
	for _, point := range after {
		if slices.Contains(before, point) && !e.owned(point, records) {
			strays++
			e.note(Warning, fmt.Sprintf("Berth leaves it alone. See who uses it with `fuser -vM %[1]s`, then run `umount %[1]s`.", problem.ShellWord(point.Path)),
				"nothing owns the %s mount at %s", point.FSType, point.Path)
		}
	}
	if strays == 0 {
		e.ok("no mount beneath %s lacks an owner", e.dataDir)
	}
}

func (e *exam) owned(point mount.Point, records journal.Contents) bool {
	root, data := e.layout(), model.HostPath(e.dataDir)
	// The agent's own, and the directories that an operator may give a disk.
	if slices.Contains([]model.HostPath{data, model.HostPath(root), root.Allocs(), root.Plugins(), root.Lease()}, point.Path) {
		return true
	}
	owners := []model.HostPath{layout.Join(data, "server")}
	plugins, _ := os.ReadDir(string(root.Plugins())) // If it cannot be read, neither could the journal.
	for _, plugin := range plugins {
		owners = append(owners, root.PluginData(model.PluginID(plugin.Name())))
	}
	for _, volume := range e.Client.HostVolumes {
		owners = append(owners, volume.Path)
	}
	for _, a := range records.Allocs {
		owners = append(owners, root.Alloc(a.Alloc.ID), root.Run(a.Alloc.ID))
	}
	for _, m := range records.Mounts {
		owners = append(owners, m.Staging)
		for _, target := range m.Targets {
			owners = append(owners, target, mount.SubPaths(target))
		}
	}
	return slices.ContainsFunc(owners, point.Within)
}
