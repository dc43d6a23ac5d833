package model

import "time"

// Usage is what all the processes of one run of a task consume.
type Usage struct {
	// MemoryBytes leaves out the file cache that the kernel would reclaim first.
	MemoryBytes int64
	// CPUTime counts from the start of the run, over all processors.
	CPUTime time.Duration
	At      time.Time
}
