package model

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"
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

// Readers finds, among many, those whom a touch concerns. Its zero value is empty.
type Readers[T any] struct {
	index *btree.BTreeG[reading[T]]
	added uint64
}

// Reader is one of [Readers].
type Reader[T any] struct {
	Value T
	// order makes the readers of one spot come in the same order in every run.
	order uint64
	spots []spot
	all   bool
}

type reading[T any] struct {
	spot   spot
	order  uint64
	reader *Reader[T]
}

// anySpot stands for all spots.
const anySpot spot = 0

// Add returns a reader that has read nothing yet.
func (rs *Readers[T]) Add(value T) *Reader[T] {
	if rs.index == nil {
		rs.index = btree.NewBTreeGOptions(func(a, b reading[T]) bool {
			return a.spot < b.spot || a.spot == b.spot && a.order < b.order
		}, btree.Options{NoLocks: true})
	}
	rs.added++
	return &Reader[T]{Value: value, order: rs.added}
}

// Set replaces what the reader has read. With nil, it is one of the readers no more.
func (rs *Readers[T]) Set(r *Reader[T], reads *Reads) {
	if reads == nil {
		reads = new(Reads)
	}
	// Most of the spots are usually the same again.
	for was, is := r.spots, reads.spots; len(was) > 0 || len(is) > 0; {
		switch {
		case len(is) == 0 || len(was) > 0 && was[0] < is[0]:
			rs.index.Delete(reading[T]{was[0], r.order, r})
			was = was[1:]
		case len(was) == 0 || is[0] < was[0]:
			rs.index.Set(reading[T]{is[0], r.order, r})
			is = is[1:]
		default:
			was, is = was[1:], is[1:]
		}
	}
	if reads.all {
		rs.index.Set(reading[T]{anySpot, r.order, r})
	} else if r.all {
		rs.index.Delete(reading[T]{anySpot, r.order, r})
	}
	r.spots, r.all = reads.spots, reads.all
}

// Concerned calls meet for each reader whom the touch concerns, perhaps more than once. It is
// direct unless the reader only reads everything. meet must not add or set a reader.
func (rs *Readers[T]) Concerned(t Touch, meet func(value T, direct bool)) {
	if rs.index == nil || len(t.spots) == 0 {
		return
	}
	visit := func(s spot, direct bool) {
		rs.index.Ascend(reading[T]{spot: s}, func(r reading[T]) bool {
			if r.spot == s {
				meet(r.reader.Value, direct)
			}
			return r.spot == s
		})
	}
	for _, s := range t.spots {
		visit(s, true)
	}
	visit(anySpot, false)
}
