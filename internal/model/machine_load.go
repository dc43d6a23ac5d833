package model

import "time"

// MachineLoad is how busy a node's whole machine is at a moment.
type MachineLoad struct {
	Cores []CoreLoad
	// MemoryAvailable includes what the kernel would reclaim. All three are in bytes.
	MemoryTotal, MemoryAvailable, MemoryFree uint64
	// Disk is the file system of the node's directory.
	Disk   DiskLoad
	Uptime time.Duration
}

// CoreLoad is how one processor spends its time, in parts of 1.
type CoreLoad struct {
	Name               string
	User, System, Idle float64
}

// DiskLoad is how full a file system is.
type DiskLoad struct {
	Device, MountPoint    string
	Size, Used, Available uint64
	Inodes, InodesUsed    uint64
}
