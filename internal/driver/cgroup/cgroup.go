// Package cgroup places, limits and removes the control group of a task, on cgroup v1 and v2.
package cgroup

import (
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/opencontainers/cgroups/manager"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// Group is where a task's cgroup is, or will be. The zero value is no cgroup at
// all, which is always empty.
type Group struct {
	// Path is as an OCI spec has it. A relative one starts at the caller's own cgroup.
	Path string
	// Dirs are by controller, with "" for the unified hierarchy. They stay true
	// for an agent that restarts in another cgroup.
	Dirs map[string]string
}

// For chooses a task's cgroup without creating it. The name includes the state
// directory, so that two agents on one machine never share a cgroup.
func For(task *driver.Task) (Group, error) {
	group := Group{Path: "berth-" + task.ID + "-" + model.Digest(string(task.StateDir))}
	if cgroups.IsCgroup2UnifiedMode() {
		own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
		if err != nil {
			return Group{}, fmt.Errorf("find the agent's cgroup: %w", err)
		}
		group.Path = path.Join(unifiedParent(own[""]), group.Path)
	}
	m, err := manager.New(&cgroups.Cgroup{Path: group.Path, Resources: &cgroups.Resources{}})
	if err != nil {
		return Group{}, fmt.Errorf("place cgroup %s: %w", group.Path, err)
	}
	group.Dirs = m.GetPaths()
	return group, nil
}

// unifiedParent returns the parent of tasks on cgroup v2, where the agent's own
// cgroup can have no limited children because it has a process. That is /berth,
// unless the agent lives beneath a top-level cgroup set aside for it, such as berth.slice.
func unifiedParent(own string) string {
	top, _, nested := strings.Cut(strings.TrimPrefix(own, "/"), "/")
	if nested && strings.HasPrefix(top, "berth") {
		return "/" + top
	}
	return "/berth"
}

// Create makes the cgroup, empty and with its limits in force.
func (g Group) Create(resources model.Resources) error {
	limits := LimitsFor(resources)
	settings := &cgroups.Resources{
		Memory:            limits.MemoryBytes,
		MemoryReservation: limits.ReservedBytes,
		MemorySwap:        limits.MemoryAndSwapBytes,
		MemorySwappiness:  limits.Swappiness,
		CpuShares:         limits.CPUShares,
		CpuWeight:         cgroups.ConvertCPUSharesToCgroupV2Value(limits.CPUShares),
	}
	m, err := g.manager(settings)
	if err != nil {
		return err
	}
	const noProcess = -1
	if err := m.Apply(noProcess); err != nil {
		return fmt.Errorf("create cgroup %s: %w", g.Path, err)
	}
	settings.SkipDevices = true // An empty list of rules would deny them all.
	if err := m.Set(settings); err != nil {
		return fmt.Errorf("limit cgroup %s: %w", g.Path, err)
	}
	return nil
}

// SawOOMKill reports whether the kernel has killed a member for lack of memory.
func (g Group) SawOOMKill() bool {
	if len(g.Dirs) == 0 {
		return false
	}
	m, err := g.manager(&cgroups.Resources{})
	if err != nil {
		return false
	}
	kills, err := m.OOMKillCount()
	return err == nil && kills > 0
}

// Remove kills the members and removes the cgroup, or whatever part of it exists.
func (g Group) Remove() error {
	if err := g.Kill(); err != nil {
		return err
	}
	if err := cgroups.RemovePaths(maps.Clone(g.Dirs)); err != nil {
		return fmt.Errorf("remove cgroup %s: %w", g.Path, err)
	}
	return nil
}

func (g Group) manager(settings *cgroups.Resources) (cgroups.Manager, error) {
	m, err := manager.NewWithPaths(&cgroups.Cgroup{Path: g.Path, Resources: settings}, maps.Clone(g.Dirs))
	if err != nil {
		return nil, fmt.Errorf("open cgroup %s: %w", g.Path, err)
	}
	return m, nil
}

// Usable returns why this process could not create a cgroup with a memory limit, if it could not.
func Usable() error {
	dir := fs2.UnifiedMountpoint
	if !cgroups.IsCgroup2UnifiedMode() {
		var err error
		if dir, err = cgroups.GetOwnCgroupPath("memory"); err != nil {
			return fmt.Errorf("find the memory controller: %w", err)
		}
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("write to %s: %w", dir, err)
	}
	return nil
}
