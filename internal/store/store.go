// Package store keeps Berth's records in etcd. One watch feeds an in-memory
// [model.State], and every write compares the revisions that it read.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Store is the state in etcd, and a copy of it that follows within moments.
type Store struct {
	etcd    *clientv3.Client
	keys    keys
	self    Self
	cluster cluster
	keyring Keyring
	log     *slog.Logger

	mu        sync.Mutex
	view      view
	changed   chan struct{} // closed and replaced when the state changes
	moved     chan struct{} // closed and replaced when anything in the view changes
	round     *round        // the next round of Sync, if anyone waits for it
	backlogs  []*Backlog
	followers model.Readers[*follower]

	syncWanted chan struct{}
	marks      marks
	// holding counts the terms that this process has or is about to take.
	holding atomic.Int32
	// unready is why the next key is not in use, and lagging which server may not read sealed records.
	unready, lagging atomic.Pointer[problem.Problem]

	// life ends, with the reason as its cause, when the store can serve no more.
	life    context.Context
	end     context.CancelCauseFunc
	removed chan struct{}
	workers sync.WaitGroup
}

var errClosed = problem.New(problem.Unavailable, "this server is stopping")

func newStore(ctx context.Context, self Self, prefix keys, keyring Keyring, log *slog.Logger) *Store {
	s := &Store{
		view: view{state: model.NewState()},
		keys: prefix, self: self, keyring: keyring, log: log,
		changed: make(chan struct{}), moved: make(chan struct{}),
		syncWanted: make(chan struct{}, 1), removed: make(chan struct{}),
	}
	s.life, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	return s
}

// begin loads the state and follows it until Close.
func (s *Store) begin(ctx context.Context) error {
	if err := s.loadWithKeys(ctx); err != nil {
		return err
	}
	own := s.keys.marksSince(s.self.Name, s.current().revision)
	s.marks.begin(own)
	s.workers.Go(func() { s.keepUp(s.life) })
	s.workers.Go(func() { s.serveSyncs(s.life) })
	s.workers.Go(func() {
		// If this fails, the next start removes the marks of earlier processes.
		_, _ = s.do(s.life, clientv3.OpDelete(s.keys.marks(s.self.Name), clientv3.WithRange(own)))
	})
	return nil
}

// Close stops following the state, and stops etcd if the store started it.
func (s *Store) Close() {
	s.end(errClosed)
	s.workers.Wait()
	s.cluster.close()
}

// Done closes when the store can serve no more: it is closed, this server was removed,
// or its etcd member failed, as on a full disk. The process should then exit with Err.
func (s *Store) Done() <-chan struct{} { return s.life.Done() }

// Err says why Done is closed, or returns nil.
func (s *Store) Err() error { return context.Cause(s.life) }

// Removed closes, after Done, when this server was removed from the cluster.
func (s *Store) Removed() <-chan struct{} { return s.removed }

func (s *Store) endAsRemoved(why *problem.Problem) {
	// The request that removed this server may be one of its own, and needs its reply.
	sleep(s.life, time.Second)
	s.end(why)
	if errors.Is(s.Err(), why) {
		close(s.removed)
	}
}

// State returns the latest state.
func (s *Store) State() model.State { return s.current().state }

// Watch returns the latest state, and a channel that closes when there is a newer one.
func (s *Store) Watch() (model.State, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view.state, s.changed
}

// Until returns the first state for which done is true. If ctx ends first, it returns
// the latest state with ctx's error.
func (s *Store) Until(ctx context.Context, done func(model.State) bool) (model.State, error) {
	for {
		state, changed := s.Watch()
		if done(state) {
			return state, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return state, ctx.Err()
		}
	}
}
