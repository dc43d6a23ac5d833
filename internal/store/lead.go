package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
)

const (
	candidatePause = 100 * time.Millisecond
	confirmEvery   = 500 * time.Millisecond
	// A term ends after this many unanswered checks in a row. They are counted rather
	// than timed, so that a pause of this process alone does not end it.
	confirmTries   = 3
	confirmTimeout = time.Second
	resignTimeout  = time.Second
)

// Term is one server's time as leader. It rests on no clock: it lasts until the
// leader's key is written again, and its writes compare that key.
type Term struct {
	store    *Store
	revision int64
}

// Commit writes the draft, or fails with [ErrConflict] or [ErrDeposed].
func (t *Term) Commit(ctx context.Context, draft *model.Draft) error {
	return t.store.commit(ctx, t, draft)
}

// Update is [Store.Update] for the leader.
func (t *Term) Update(ctx context.Context, decide func(*model.Draft) error) (model.State, error) {
	return t.store.update(ctx, t, decide)
}

// Confirm returns nil only if no later term had begun when it was called, and
// [ErrDeposed] if this one is over.
func (t *Term) Confirm(ctx context.Context) error {
	if err := t.store.Sync(ctx); err != nil {
		return err
	}
	if t.store.current().term != t.revision {
		return ErrDeposed
	}
	return nil
}

// Leader returns the leader, as far as this server knows of one. It does no I/O.
func (s *Store) Leader() (Self, bool) {
	v := s.current()
	if v.term == 0 || !s.cluster.mayLead(v) || v.leader.Name == s.self.Name && s.holding.Load() == 0 {
		return Self{}, false
	}
	return v.leader, true
}

// Lead waits to be elected, and calls lead with a context that ends with the term.
// By then the state shows every write of earlier leaders.
func (s *Store) Lead(ctx context.Context, lead func(context.Context, *Term)) error {
	for {
		over, err := s.awaitVacancy(ctx)
		if err != nil {
			return fmt.Errorf("stand for leader: %w", err)
		}
		if led, err := s.succeed(ctx, over, lead); led || err != nil {
			return err
		}
	}
}

// awaitVacancy returns the term that this server may replace, or zero if there is none.
func (s *Store) awaitVacancy(ctx context.Context) (int64, error) {
	var v view
	var heard time.Time
	for {
		last := v.term
		if v = s.current(); v.term != last {
			heard = time.Now()
		}
		// Under this server's own name it can only be a term that has ended.
		if v.term == 0 || v.leader.Name == s.self.Name || s.cluster.abandoned(ctx, v, &heard) {
			// A server that cannot read must not keep the others waiting as if it led.
			return v.term, s.Sync(ctx)
		}
		pause, cancel := context.WithTimeout(ctx, candidatePause)
		_ = s.await(pause, func(now view) bool { return now.term != v.term })
		cancel()
		if err := errors.Join(ctx.Err(), s.Err()); err != nil {
			return 0, err
		}
	}
}

func (s *Store) inTerm(revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.keys.leader()), "=", revision)
}

// succeed leads for one term, unless another server replaces the old one first.
func (s *Store) succeed(ctx context.Context, over int64, lead func(context.Context, *Term)) (led bool, err error) {
	s.holding.Add(1)
	defer s.holding.Add(-1)
	revision, err := s.transact(ctx, []clientv3.Cmp{s.inTerm(over)}, clientv3.OpPut(s.keys.leader(), s.self.encode()))
	if err != nil {
		return false, fmt.Errorf("take office: %w", err)
	}
	if revision == 0 {
		return false, nil
	}
	term := &Term{store: s, revision: revision}
	defer term.resign(ctx)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_ = s.await(ctx, func(v view) bool { return v.term != revision })
	}()
	go func() {
		defer cancel()
		term.keepConfirming(ctx)
	}()
	lead(ctx, term)
	return true, nil
}

// keepConfirming returns when ctx ends, or the term can no longer be confirmed.
func (t *Term) keepConfirming(ctx context.Context) {
	for failures := 0; failures < confirmTries; {
		if failures == 0 && !sleep(ctx, confirmEvery) {
			return
		}
		try, cancel := context.WithTimeout(ctx, confirmTimeout)
		if failures++; t.store.cluster.alone() || t.Confirm(try) == nil {
			failures = 0
		}
		cancel()
	}
	if ctx.Err() == nil {
		t.store.log.Warn("giving up the lead, since no quorum confirms it")
	}
}

func (t *Term) resign(ctx context.Context) {
	s := t.store
	if s.current().term != t.revision {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	if _, err := s.transact(ctx, []clientv3.Cmp{s.inTerm(t.revision)}, clientv3.OpDelete(s.keys.leader())); err != nil {
		s.log.Debug("left the other servers to notice that the term is over", "error", err)
	}
}
