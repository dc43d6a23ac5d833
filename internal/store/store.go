// Package store keeps Berth's records in etcd. One watch feeds an in-memory
// [model.State], and every write compares the revisions that it read.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
)

const (
	rootPrefix   = "/berth/"
	statePrefix  = rootPrefix + "state/"
	leaderPrefix = rootPrefix + "leader"

	reloadPause = time.Second
)

// Store is the state in etcd, and a copy of it that follows within moments.
type Store struct {
	etcd *clientv3.Client
	log  *slog.Logger

	mu      sync.Mutex
	state   model.State
	changed chan struct{} // closed and replaced on every change

	stopWatch func()
	stopEtcd  func()
}

// Open loads the state and follows it until Close. The client stays the caller's.
func Open(ctx context.Context, etcd *clientv3.Client, log *slog.Logger) (*Store, error) {
	s := &Store{etcd: etcd, log: log, changed: make(chan struct{}), stopEtcd: func() {}}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	watchCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	watcher.Go(func() { s.follow(watchCtx) })
	s.stopWatch = func() { cancel(); watcher.Wait() }
	return s, nil
}

// Close stops following the state, and stops etcd if the store started it.
func (s *Store) Close() {
	s.stopWatch()
	s.stopEtcd()
}

// State returns the latest state.
func (s *Store) State() model.State {
	state, _ := s.Watch()
	return state
}

// Watch returns the latest state, and a channel that closes when there is a newer one.
func (s *Store) Watch() (model.State, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state, s.changed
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

func (s *Store) reach(ctx context.Context, index int64) error {
	_, err := s.Until(ctx, func(state model.State) bool { return state.Index >= index })
	return err
}

func (s *Store) publish(state model.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) load(ctx context.Context) error {
	all, err := s.etcd.Get(ctx, statePrefix, clientv3.WithPrefix())
	if err != nil {
		return fmt.Errorf("read the state: %w", err)
	}
	state := model.NewState()
	for _, kv := range all.Kvs {
		record, err := decode(kv)
		if err != nil {
			return err
		}
		state = state.With(record)
	}
	state.Index = all.Header.Revision
	s.publish(state)
	return nil
}

// follow keeps the copy current. When the watch breaks, as after a compaction, it
// reads everything again.
func (s *Store) follow(ctx context.Context) {
	for err := s.watch(ctx); ctx.Err() == nil; {
		s.log.Warn("lost track of the state; reading it again", "error", err)
		select {
		case <-time.After(reloadPause):
		case <-ctx.Done():
			return
		}
		if err = s.load(ctx); err == nil {
			err = s.watch(ctx)
		}
	}
}

func (s *Store) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	state := s.State()
	for batch := range s.etcd.Watch(ctx, rootPrefix, clientv3.WithPrefix(), clientv3.WithRev(state.Index+1)) {
		if err := batch.Err(); err != nil {
			return err
		}
		// etcd never splits a transaction over two batches, so nobody sees half of one.
		for _, event := range batch.Events {
			switch path, isRecord := strings.CutPrefix(string(event.Kv.Key), statePrefix); {
			case !isRecord:
			case event.Type == mvccpb.DELETE:
				state = state.Without(path)
			default:
				record, err := decode(event.Kv)
				if err != nil {
					return err
				}
				state = state.With(record)
			}
			state.Index = event.Kv.ModRevision
		}
		s.publish(state)
	}
	return errors.New("the watch ended")
}
