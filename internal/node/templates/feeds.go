package templates

import (
	"context"
	"maps"
	"sync"
)

// feeds keeps a reading of each need up to date, with a goroutine for each. Only watch's
// callbacks come from other goroutines than the owner's.
type feeds struct {
	watch   func(context.Context, need, func(reading))
	stops   map[need]context.CancelFunc
	running sync.WaitGroup
	// changed is signalled after each new reading.
	changed chan struct{}

	mu       sync.Mutex
	readings map[need]reading
}

func newFeeds(watch func(context.Context, need, func(reading))) *feeds {
	return &feeds{watch: watch, stops: map[need]context.CancelFunc{}, changed: make(chan struct{}, 1), readings: map[need]reading{}}
}

// keep follows these needs and no others, and returns what is known of them.
func (f *feeds) keep(ctx context.Context, wanted map[need]bool) map[need]reading {
	f.mu.Lock()
	defer f.mu.Unlock()
	for n, stop := range f.stops {
		if !wanted[n] {
			stop()
			delete(f.stops, n)
			delete(f.readings, n)
		}
	}
	for n := range wanted {
		if f.stops[n] == nil {
			watching, stop := context.WithCancel(ctx)
			f.stops[n] = stop
			f.running.Go(func() { f.watch(watching, n, func(r reading) { f.store(watching, n, r) }) })
		}
	}
	return maps.Clone(f.readings)
}

// store keeps the last answer through any trouble.
func (f *feeds) store(watching context.Context, n need, r reading) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if watching.Err() != nil || r.answer == nil && f.readings[n].answer != nil {
		return
	}
	f.readings[n] = r
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func (f *feeds) close() {
	for _, stop := range f.stops {
		stop()
	}
	f.running.Wait()
}
