package model

import (
	"maps"
	"slices"
)

// fullDraft keeps a draft well below etcd's 128 operations a transaction, with
// room for the largest single decision.
const fullDraft = 48

// Draft is a transaction in the making. Its own lookups see its writes. It commits
// only if every record that it writes or depends on is still as it was at the start.
type Draft struct {
	State
	base  State
	paths map[string]bool // true when written, false when only depended on
	// written has a path for each write, in order. touch covers the first touched of them.
	written []string
	touch   Touch
	touched int
}

// NewDraft starts a transaction on the state.
func NewDraft(s State) *Draft { return &Draft{State: s, base: s, paths: map[string]bool{}} }

// Put writes the record.
func (d *Draft) Put(r Record) {
	d.State = d.With(r)
	d.wrote(r.Path())
}

// Delete removes the record.
func (d *Draft) Delete(r Record) {
	d.State = d.Without(r.Path())
	d.wrote(r.Path())
}

func (d *Draft) wrote(path string) { d.paths[path], d.written = true, append(d.written, path) }

// Touch is what the writes so far have changed.
func (d *Draft) Touch() Touch {
	if d.touched < len(d.written) {
		more := Transition{Before: d.base, After: d.State, Paths: d.written[d.touched:]}.Touch()
		d.touch = Touch{Records: slices.Concat(d.touch.Records, more.Records), spots: asSet(slices.Concat(d.touch.spots, more.spots))}
		d.touched = len(d.written)
	}
	return d.touch
}

// DependOn makes the commit fail if the record has changed, appeared or gone.
func (d *Draft) DependOn(r Record) {
	if _, ok := d.paths[r.Path()]; !ok {
		d.paths[r.Path()] = false
	}
}

// TakeGuard writes the storage's guard unchanged, which defeats every other
// transaction that began before this one commits and takes it too.
func (d *Draft) TakeGuard(h Handle) { d.Put(new(*d.Guard(h))) }

// Full reports whether further decisions should wait for the next transaction.
func (d *Draft) Full() bool { return len(d.paths) >= fullDraft }

// Empty reports whether the draft writes nothing.
func (d *Draft) Empty() bool { return len(d.written) == 0 }

// Change is what a draft asks of one path.
type Change struct {
	Path string
	// Expect is the path's ModifyIndex when the draft began, or zero if it was absent.
	Expect int64
	// Write is false when the path is only depended on. A write of no Record deletes.
	Write  bool
	Record Record
}

// Changes lists the draft's changes in the order of their paths.
func (d *Draft) Changes() []Change {
	changes := make([]Change, 0, len(d.paths))
	for _, path := range slices.Sorted(maps.Keys(d.paths)) {
		change := Change{Path: path, Write: d.paths[path], Record: d.At(path)}
		if old := d.base.At(path); old != nil {
			change.Expect = old.Rev().ModifyIndex
		}
		changes = append(changes, change)
	}
	return changes
}
