package store

import (
	"sync"

	"github.com/berth-project/berth/internal/model"
)

// Memo keeps a costly function of the state until something changes which that has read.
type Memo[T any] struct {
	store   *Store
	compute func(model.State) T

	mu       sync.Mutex
	follower *follower
	value    T
}

// NewMemo returns a memo that lasts as long as the store. As for [Store.Follow], compute must depend on nothing else.
func NewMemo[T any](s *Store, compute func(model.State) T) *Memo[T] {
	m := &Memo[T]{store: s, compute: compute, follower: s.newFollower()}
	m.follower.wake()
	return m
}

// Latest returns the value for the latest state. It is shared, and must not be changed.
func (m *Memo[T]) Latest() T {
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-m.follower.woken:
		state := m.store.State()
		m.follower.rest(state, state.Trace(func(traced model.State) { m.value = m.compute(traced) }))
	default:
	}
	return m.value
}
