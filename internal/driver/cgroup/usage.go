package cgroup

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/opencontainers/cgroups/fscommon"

	"github.com/berth-project/berth/internal/model"
)

// Of returns the cgroup that a process is in, for one that an engine has placed. It
// covers only the hierarchies that account, limit or list a task's processes.
func Of(pid int) (Group, error) {
	paths, err := cgroups.ParseCgroupFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return Group{}, fmt.Errorf("find the cgroup of process %d: %w", pid, err)
	}
	if cgroups.IsCgroup2UnifiedMode() {
		return Group{Path: paths[""], Dirs: map[string]string{"": filepath.Join(fs2.UnifiedMountpoint, paths[""])}}, nil
	}
	group := Group{Path: paths["memory"], Dirs: map[string]string{}}
	for _, controller := range []string{"cpu", "cpuacct", "devices", "memory"} {
		mountPoint, root, err := cgroups.FindCgroupMountpointAndRoot("", controller)
		if err != nil {
			return Group{}, fmt.Errorf("find the %s controller: %w", controller, err)
		}
		relative, err := filepath.Rel(root, paths[controller])
		if err != nil || !filepath.IsLocal(relative) {
			return Group{}, fmt.Errorf("cgroup %s of process %d is not beneath %s", paths[controller], pid, mountPoint)
		}
		group.Dirs[controller] = filepath.Join(mountPoint, relative)
	}
	return group, nil
}

// Usage reads what the members consume. It fails once the cgroup has been removed.
func (g Group) Usage() (model.Usage, error) {
	if len(g.Dirs) == 0 {
		return model.Usage{}, errors.New("the task has no cgroup to measure")
	}
	var charged, reclaimable, ticks uint64
	var errs [3]error
	tick := time.Nanosecond
	if memory, v1 := g.Dirs["memory"]; v1 {
		charged, errs[0] = fscommon.GetCgroupParamUint(memory, "memory.usage_in_bytes")
		reclaimable, errs[1] = fscommon.GetValueByKey(memory, "memory.stat", "total_inactive_file")
		ticks, errs[2] = fscommon.GetCgroupParamUint(g.Dirs["cpuacct"], "cpuacct.usage")
	} else {
		charged, errs[0] = fscommon.GetCgroupParamUint(g.Dirs[""], "memory.current")
		reclaimable, errs[1] = fscommon.GetValueByKey(g.Dirs[""], "memory.stat", "inactive_file")
		ticks, errs[2] = fscommon.GetValueByKey(g.Dirs[""], "cpu.stat", "usage_usec")
		tick = time.Microsecond
	}
	if err := errors.Join(errs[:]...); err != nil {
		return model.Usage{}, fmt.Errorf("measure cgroup %s: %w", g.Path, err)
	}
	return model.Usage{
		MemoryBytes: int64(charged - min(reclaimable, charged)),
		CPUTime:     time.Duration(ticks) * tick,
		At:          time.Now(),
	}, nil
}
