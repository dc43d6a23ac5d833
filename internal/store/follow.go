package store

import (
	"context"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// Follow is [Store.Until] for a function of the state alone, not counting its index. That is asked
// again only when something has changed which it read, so thousands may follow at little cost.
func (s *Store) Follow(ctx context.Context, done func(model.State) bool) (model.State, error) {
	f := s.newFollower()
	defer f.leave()
	for {
		state, finished := s.State(), false
		reads := state.Trace(func(traced model.State) { finished = done(traced) })
		if finished {
			return state, nil
		}
		f.rest(state, reads)
		select {
		case <-f.woken:
		case <-ctx.Done():
			return state, ctx.Err()
		}
	}
}

// follower is woken when something changes which it has read.
type follower struct {
	store  *Store
	reader *model.Reader[*follower]
	woken  chan struct{}
}

func (s *Store) newFollower() *follower {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &follower{store: s, woken: make(chan struct{}, 1)}
	f.reader = s.followers.Add(f)
	return f
}

// rest says what was read of the state, which may not be the latest any more.
func (f *follower) rest(state model.State, reads *model.Reads) {
	s := f.store
	s.mu.Lock()
	s.followers.Set(f.reader, reads)
	latest := s.view
	s.mu.Unlock()
	if latest.overtook(state, reads) {
		f.wake()
	}
}

func (f *follower) wake() {
	select {
	case f.woken <- struct{}{}:
	default:
	}
}

func (f *follower) leave() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	f.store.followers.Set(f.reader, nil)
}

// overtook reports whether the view may differ from the earlier state in what was read of that.
func (v *view) overtook(earlier model.State, reads *model.Reads) bool {
	if v.state.Index == earlier.Index {
		return false
	}
	for _, c := range slices.Backward(v.history) {
		if reads.Meets(c.Touch()) {
			return true
		}
		if c.Before.Index <= earlier.Index {
			return false
		}
	}
	return true
}
