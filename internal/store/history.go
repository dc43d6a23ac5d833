package store

import "github.com/berth-project/berth/internal/model"

// rememberedWrites bounds the history, by the records that its transactions wrote. Each keeps alive
// what it replaced in the state.
const rememberedWrites = 1000

// History returns the latest state, the transactions that led to it, oldest first, and a channel that
// closes when there is a newer one. The history starts anew whenever all of the state is read.
func (s *Store) History() (model.State, []model.Transition, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view.state, s.view.history, s.changed
}

// remember ends the transaction that is being applied. Readers share the history, so it only ever
// grows in place.
func (v *view) remember() {
	if len(v.open.Paths) == 0 {
		return
	}
	v.open.After = v.state
	v.history, v.writes = append(v.history, v.open), v.writes+len(v.open.Paths)
	v.open = model.Transition{}
	if v.writes <= rememberedWrites {
		return
	}
	kept := v.history
	for ; v.writes > rememberedWrites*3/4; kept = kept[1:] {
		v.writes -= len(kept[0].Paths)
	}
	v.history = append([]model.Transition(nil), kept...)
}

// note adds a record's path to the transaction. The state is the one before that record was applied.
func (v *view) note(before model.State, path string) {
	if len(v.open.Paths) == 0 {
		v.open.Before = before
	}
	v.open.Paths = append(v.open.Paths, path)
}
