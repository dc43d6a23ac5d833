package lease

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/berth-project/berth/internal/model"
)

// kill kills every process of the allocations, and does not wait for them.
//
// It asks no driver and no engine, and needs no record that a crash could have cut
// short. It goes by what a task has from its first instruction: a mount namespace with
// its allocation's directory at /alloc, or else a cgroup that is named after it.
func kill(allocs []model.AllocID) error {
	if len(allocs) == 0 {
		return nil
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return fmt.Errorf("list the processes: %w", err)
	}
	host, err := os.Readlink("/proc/self/ns/mnt")
	if err != nil {
		return fmt.Errorf("find the host's mount namespace: %w", err)
	}
	search := search{allocs: allocs, namespaces: map[string]bool{host: false}}
	var errs []error
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		process, _ := os.FindProcess(pid) // It never fails, and pins the identity with a pidfd.
		if dir := "/proc/" + entry.Name(); search.inNamespace(dir) || search.inCgroup(dir) {
			if err := process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
				errs = append(errs, fmt.Errorf("kill process %d: %w", pid, err))
			}
		}
		_ = process.Release()
	}
	return errors.Join(errs...)
}

// search reads only files that need no lock on a process's memory, which one that hangs
// on its volume may hold. A file that cannot be read is of a process that has ended.
type search struct {
	allocs []model.AllocID
	// namespaces says of each known mount namespace whether it is one of theirs.
	namespaces map[string]bool
}

func (s search) inNamespace(process string) bool {
	namespace, err := os.Readlink(process + "/ns/mnt")
	if err != nil {
		namespace = process // Unlike the mount table, the link takes the right to trace.
	}
	if theirs, known := s.namespaces[namespace]; known {
		return theirs
	}
	table, err := os.Open(process + "/mountinfo")
	if err != nil {
		return false
	}
	defer table.Close()
	mounts, _ := mountinfo.GetMountsFromReader(table, func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != "/alloc", false })
	for _, m := range mounts {
		s.namespaces[namespace] = s.namespaces[namespace] ||
			slices.ContainsFunc(s.allocs, func(id model.AllocID) bool { return strings.HasSuffix(m.Root, "/"+string(id)+"/alloc") })
	}
	return s.namespaces[namespace]
}

func (s search) inCgroup(process string) bool {
	groups, _ := os.ReadFile(process + "/cgroup")
	return slices.ContainsFunc(s.allocs, func(id model.AllocID) bool { return strings.Contains(string(groups), "/berth-"+string(id)+"-") })
}
