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

// Load is how busy a task is at a moment.
type Load struct {
	MemoryBytes int64
	// Cores is how many processors it keeps busy.
	Cores float64
	At    time.Time
}

// Since is the load between an earlier reading and this one.
func (u Usage) Since(earlier Usage) Load {
	return Load{MemoryBytes: u.MemoryBytes, Cores: (u.CPUTime - earlier.CPUTime).Seconds() / u.At.Sub(earlier.At).Seconds(), At: u.At}
}
