package model

import "github.com/tidwall/btree"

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
