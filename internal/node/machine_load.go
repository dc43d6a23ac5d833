package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
)

// machineWindow spans enough of the kernel's ticks for a reading in steps of 4%.
const machineWindow = 250 * time.Millisecond

// MachineLoad implements [wire.Node].
func (n *Node) MachineLoad(ctx context.Context) (load model.MachineLoad, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return load, fmt.Errorf("measure the machine: %w", err)
	}
	before, errBefore := proc.Stat()
	select {
	case <-time.After(machineWindow):
	case <-ctx.Done():
		return load, ctx.Err()
	}
	after, errAfter := proc.Stat()
	memory, errMemory := proc.Meminfo()
	disk, errDisk := diskOf(n.config.Dir)
	var system unix.Sysinfo_t
	if err := cmp.Or(errBefore, errAfter, errMemory, errDisk, unix.Sysinfo(&system)); err != nil {
		return load, fmt.Errorf("measure the machine: %w", err)
	}
	bytes := func(amount *uint64) uint64 { return *cmp.Or(amount, new(uint64)) }
	load = model.MachineLoad{
		MemoryTotal: bytes(memory.MemTotalBytes), MemoryAvailable: bytes(memory.MemAvailableBytes), MemoryFree: bytes(memory.MemFreeBytes),
		Disk: disk, Uptime: time.Duration(system.Uptime) * time.Second,
	}
	for _, core := range slices.Sorted(maps.Keys(after.CPU)) {
		load.Cores = append(load.Cores, coreLoad(fmt.Sprint("cpu", core), before.CPU[core], after.CPU[core]))
	}
	return load, nil
}

func coreLoad(name string, before, after procfs.CPUStat) model.CoreLoad {
	user := max(0, after.User+after.Nice-before.User-before.Nice)
	system := max(0, after.System+after.IRQ+after.SoftIRQ-before.System-before.IRQ-before.SoftIRQ)
	idle := max(0, after.Idle+after.Iowait-before.Idle-before.Iowait)
	total := user + system + idle + max(0, after.Steal-before.Steal)
	if total == 0 {
		return model.CoreLoad{Name: name, Idle: 1}
	}
	return model.CoreLoad{Name: name, User: user / total, System: system / total, Idle: idle / total}
}

// diskOf asks no other file system than the directory's, since a volume's may hang.
func diskOf(dir layout.Root) (model.DiskLoad, error) {
	var status unix.Statfs_t
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Mountpoint != "/" && !strings.HasPrefix(string(dir)+"/", m.Mountpoint+"/"), false
	})
	if err := cmp.Or(err, unix.Statfs(string(dir), &status)); err != nil {
		return model.DiskLoad{}, err
	}
	block := uint64(status.Bsize)
	disk := model.DiskLoad{
		Size: status.Blocks * block, Used: (status.Blocks - status.Bfree) * block, Available: status.Bavail * block,
		Inodes: status.Files, InodesUsed: status.Files - status.Ffree,
	}
	for _, m := range mounts {
		if len(m.Mountpoint) >= len(disk.MountPoint) {
			disk.Device, disk.MountPoint = m.Source, m.Mountpoint
		}
	}
	return disk, nil
}
