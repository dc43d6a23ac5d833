package model

// Transition is the step from one state to a later one.
type Transition struct {
	Before, After State
	// Paths are those of the records that were written or removed.
	Paths []string
}

// Diff finds the transition between two states by reading all of both. Stored records
// are told apart by their revisions, since reading the state anew makes copies of them.
func Diff(before, after State) Transition {
	c := Transition{Before: before, After: after}
	after.eachRecord(func(path string, r Record) {
		if old := before.At(path); old != r && (old == nil || *old.Rev() != *r.Rev() || r.Rev().ModifyIndex == 0) {
			c.Paths = append(c.Paths, path)
		}
	})
	before.eachRecord(func(path string, _ Record) {
		if after.At(path) == nil {
			c.Paths = append(c.Paths, path)
		}
	})
	return c
}

func (s State) eachRecord(meet func(path string, r Record)) {
	s.tree.Scan(func(key string, r Record) bool {
		if path := r.Path(); path == key {
			meet(path, r)
		}
		return true
	})
}
