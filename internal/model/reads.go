package model

import (
	"cmp"
	"slices"
)

// spot is a path or a prefix of the state, hashed. A collision only makes a reader look again.
type spot uint64

// FNV-1a, written out because [appendSpots] needs the hash of each prefix on the way.
const (
	emptySpot spot = 14695981039346656037
	spotPrime spot = 1099511628211
)

func spotOf(key string) spot {
	s := emptySpot
	for i := range len(key) {
		s = (s ^ spot(key[i])) * spotPrime
	}
	return s
}

// appendSpots adds the key, and each prefix under which a listing would meet it.
func appendSpots(spots []spot, key string) []spot {
	s := emptySpot
	for i := range len(key) {
		if key[i] == '/' {
			spots = append(spots, s)
		}
		s = (s ^ spot(key[i])) * spotPrime
	}
	return append(spots, s)
}

func asSet(spots []spot) []spot {
	slices.Sort(spots)
	return slices.Compact(spots)
}

// Reads is all that a function has looked up in a state, present or not. If the function
// depends on nothing else, its result stands until a [Touch] meets one of these.
type Reads struct {
	spots []spot
	// all is set by [State.ReadsEverything], after which no more spots are noted.
	all bool
	// over is set once the function has returned, since it may have kept the state.
	over bool
}

// Trace calls read with the state, and returns what it looked up.
func (s State) Trace(read func(State)) *Reads {
	s.reads = new(Reads)
	read(s)
	return s.reads.end()
}

// ReadsEverything says that what follows depends on more of the state than is worth noting, or
// on something that was worked out earlier. Any change at all then counts against it.
func (s State) ReadsEverything() {
	if s.reads != nil && !s.reads.over {
		s.reads.all = true
	}
}

func (r *Reads) note(key string) {
	if r != nil && !r.over && !r.all {
		r.spots = append(r.spots, spotOf(key))
	}
}

func (r *Reads) end() *Reads {
	r.spots, r.over = slices.Clone(asSet(r.spots)), true
	return r
}

// Meets reports whether the touch may have changed something that was read.
func (r *Reads) Meets(t Touch) bool {
	return r.all && len(t.spots) > 0 || slices.ContainsFunc(t.spots, func(s spot) bool {
		_, found := slices.BinarySearch(r.spots, s)
		return found
	})
}

// Touch is a transition as its readers see it.
type Touch struct {
	// Records are those that were written, or else as they were before their removal.
	Records []Record
	spots   []spot
}

// Touch works out which lookups and listings the transition has changed.
func (c Transition) Touch() Touch {
	var t Touch
	for _, path := range c.Paths {
		before, after := c.Before.At(path), c.After.At(path)
		if before == nil && after == nil {
			continue
		}
		t.Records, t.spots = append(t.Records, cmp.Or(after, before)), appendSpots(t.spots, path)
		if at, ok := cmp.Or(after, before).(*Attachment); ok && (before == nil || after == nil) &&
			c.Before.Attached(at.Handle.Plugin) != c.After.Attached(at.Handle.Plugin) {
			t.spots = append(t.spots, spotOf(anyAttached(at.Handle.Plugin)))
		}
		for _, r := range [...]Record{before, after} {
			if r != nil {
				for _, index := range r.indexes() {
					t.spots = appendSpots(t.spots, index)
				}
			}
		}
	}
	t.spots = asSet(t.spots)
	return t
}
