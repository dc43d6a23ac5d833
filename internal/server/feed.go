package server

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/store"
)

// Feed is one reader's place in the history. All that it holds is the state which the reader saw
// last, so a slow one delays nobody, and nothing queues up for it.
type Feed struct {
	store *store.Store
	seen  model.State
}

// Feed begins with the first remembered change whose index is at least from, or else with the next.
func (s *Server) Feed(from int64) *Feed {
	state, history, _ := s.store.History()
	if i, _ := slices.BinarySearchFunc(history, from, func(c model.Transition, from int64) int { return cmp.Compare(c.After.Index, from) }); i < len(history) {
		state = history[i].Before
	}
	return &Feed{store: s.store, seen: state}
}

// Index is that of the state from which the next change starts.
func (f *Feed) Index() int64 { return f.seen.Index }

// Next returns the next change, or else nil and a channel that closes when there is one. A reader
// that the history has left behind gets all that it missed as one change.
func (f *Feed) Next() (*model.Transition, <-chan struct{}) {
	state, history, changed := f.store.History()
	if state.Index == f.seen.Index {
		return nil, changed
	}
	var next model.Transition
	if i, ok := slices.BinarySearchFunc(history, f.seen.Index, func(c model.Transition, seen int64) int { return cmp.Compare(c.Before.Index, seen) }); ok {
		next = history[i]
	} else {
		next = model.Diff(f.seen, state)
	}
	f.seen = next.After
	return &next, nil
}
