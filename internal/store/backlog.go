package store

import (
	"context"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// Backlog collects the changes for one loop, which takes them all at once when it is ready.
type Backlog struct {
	store *Store
	seen  model.State
	// paths have changed since, and are in the order in which they first did.
	paths  []string
	listed map[string]bool
}

// Backlog begins at the latest state, and collects until ctx ends.
func (s *Store) Backlog(ctx context.Context) *Backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &Backlog{store: s, seen: s.view.state, listed: map[string]bool{}}
	s.backlogs = append(s.backlogs, b)
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.backlogs = slices.DeleteFunc(s.backlogs, func(other *Backlog) bool { return other == b })
	})
	return b
}

// Take returns the latest state, how it differs from the one taken last, and a channel that
// closes when there is a newer one.
func (b *Backlog) Take() (model.State, model.Touch, <-chan struct{}) {
	s := b.store
	s.mu.Lock()
	since, changed := model.Transition{Before: b.seen, After: s.view.state, Paths: b.paths}, s.changed
	b.seen, b.paths, b.listed = since.After, nil, map[string]bool{}
	s.mu.Unlock()
	return since.After, since.Touch(), changed
}

func (b *Backlog) add(paths []string) {
	for _, path := range paths {
		if !b.listed[path] {
			b.listed[path], b.paths = true, append(b.paths, path)
		}
	}
}
