package cgroup

import (
	"path/filepath"

	"github.com/opencontainers/cgroups"

	"github.com/berth-project/berth/internal/model"
)

// The kernel's bounds for cpu.shares.
const (
	minShares = 2
	maxShares = 262144
)

// Limits are a task's resources in the units of cgroup v1, from which the
// libraries derive those of v2. Zero leaves a setting alone.
type Limits struct {
	MemoryBytes        int64
	MemoryAndSwapBytes int64
	ReservedBytes      int64
	Swappiness         *uint64
	CPUShares          uint64
}

// LimitsFor gives a hard memory limit without swap, and a CPU weight of one share per MHz.
// With a memory_max, that is the limit, and the task's memory is a soft reservation.
func LimitsFor(resources model.Resources) Limits {
	limits := Limits{MemoryBytes: int64(resources.MemoryMiB) << 20}
	if resources.MemoryMaxMiB > resources.MemoryMiB {
		limits.MemoryBytes, limits.ReservedBytes = int64(resources.MemoryMaxMiB)<<20, limits.MemoryBytes
	}
	if resources.CPUMHz > 0 {
		limits.CPUShares = uint64(min(max(resources.CPUMHz, minShares), maxShares))
	}
	switch {
	case limits.MemoryBytes == 0:
	case cgroups.IsCgroup2UnifiedMode() || v1AccountsSwap():
		limits.MemoryAndSwapBytes = limits.MemoryBytes
	default:
		limits.Swappiness = new(uint64)
	}
	return limits
}

func v1AccountsSwap() bool {
	dir, err := cgroups.GetOwnCgroupPath("memory")
	return err == nil && cgroups.PathExists(filepath.Join(dir, "memory.memsw.limit_in_bytes"))
}
