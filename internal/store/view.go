package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
)

// view is Berth's keys at one revision. Its maps are replaced, never changed.
type view struct {
	// revision also moves with keys that are no records, which state.Index does not.
	revision   int64
	generation string
	state      model.State
	leader     Self
	term       int64 // zero while nobody leads
	servers    map[string]Self
	alive      map[string]Self
	sealing    sealing
	// mixed is set if a record under another key than the active one has come since sealing last changed.
	mixed bool
	// resealed holds, by path, the revisions in etcd that are later than their records' ModifyIndex.
	resealed *iradix.Tree[int64]
	// history holds the last transactions, which wrote so many records. open is the one being applied.
	history []model.Transition
	writes  int
	open    model.Transition
}

func (v *view) apply(k keys, ring *seal.Ring, kv *mvccpb.KeyValue, deleted bool) (err error) {
	key := string(kv.Key)
	if path, ok := strings.CutPrefix(key, k.records(v.generation)); ok {
		return v.applyRecord(ring, path, kv, deleted)
	}
	switch {
	case key == k.sealing() && !deleted:
		v.sealing, v.mixed, v.state.Index = sealing{revision: kv.ModRevision}, false, kv.ModRevision
		if err := json.Unmarshal(kv.Value, &v.sealing); err != nil {
			return fmt.Errorf("key %s is damaged: %w", kv.Key, err)
		}
	case key == k.leader() && deleted:
		v.leader, v.term = Self{}, 0
	case key == k.leader():
		v.term = kv.ModRevision
		v.leader, err = decodeSelf(kv)
	case strings.HasPrefix(key, k.servers()):
		v.servers, err = withServer(v.servers, strings.TrimPrefix(key, k.servers()), kv, deleted)
	case strings.HasPrefix(key, k.alive()):
		v.alive, err = withServer(v.alive, strings.TrimPrefix(key, k.alive()), kv, deleted)
	}
	return err
}

func (v *view) applyRecord(ring *seal.Ring, path string, kv *mvccpb.KeyValue, deleted bool) error {
	v.state.Index = kv.ModRevision
	if _, ok := v.resealed.Get([]byte(path)); ok {
		v.resealed, _, _ = v.resealed.Delete([]byte(path))
	}
	if deleted {
		v.state = v.state.Without(path)
		return nil
	}
	stored, err := unwrap(path, kv.Value)
	if err != nil {
		return err
	}
	v.mixed = v.mixed || stored.Key != v.sealing.active()
	if stored.Modified != 0 {
		v.resealed, _, _ = v.resealed.Insert([]byte(path), kv.ModRevision)
		if known := v.state.At(path); known != nil && known.Rev().ModifyIndex == stored.Modified {
			return nil
		}
	}
	record, err := stored.decode(ring, path)
	if err != nil {
		return err
	}
	*record.Rev() = model.Revision{CreateIndex: kv.CreateRevision, ModifyIndex: cmp.Or(stored.Modified, kv.ModRevision)}
	v.state = v.state.With(record)
	return nil
}

// revisionOf returns the revision that a record with this ModifyIndex has in etcd, as far as the view knows.
func (v *view) revisionOf(path string, modified int64) int64 {
	if revision, ok := v.resealed.Get([]byte(path)); ok && v.state.At(path).Rev().ModifyIndex == modified {
		return revision
	}
	return modified
}

func withServer(old map[string]Self, name string, kv *mvccpb.KeyValue, deleted bool) (servers map[string]Self, err error) {
	servers = map[string]Self{}
	maps.Copy(servers, old)
	if delete(servers, name); !deleted {
		servers[name], err = decodeSelf(kv)
	}
	return servers, err
}

func decodeSelf(kv *mvccpb.KeyValue) (self Self, err error) {
	if err := json.Unmarshal(kv.Value, &self); err != nil {
		return self, fmt.Errorf("key %s is damaged: %w", kv.Key, err)
	}
	return self, nil
}

func (s *Store) current() view {
	v, _ := s.observe()
	return v
}

func (s *Store) observe() (view, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view, s.moved
}

// publish makes the view the latest. The paths are those of all records in which it differs from the last.
func (s *Store) publish(v view, paths []string) {
	touch := model.Transition{Before: s.State(), After: v.state, Paths: paths}.Touch()
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.state.Index != s.view.state.Index {
		close(s.changed)
		s.changed = make(chan struct{})
	}
	s.view = v
	close(s.moved)
	s.moved = make(chan struct{})
	for _, b := range s.backlogs {
		b.add(paths)
	}
	s.followers.Concerned(touch, func(f *follower, _ bool) { f.wake() })
}

// await returns once done is true of the view.
func (s *Store) await(ctx context.Context, done func(view) bool) error {
	for {
		v, moved := s.observe()
		if done(v) {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.Done():
			return s.Err()
		}
	}
}

// reach waits for the view to show a revision at which one of Berth's keys changed.
// No other will do: in a shared etcd, the watch hears nothing of those.
func (s *Store) reach(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.patience(),
		problem.New(problem.Unavailable, "this server's copy of the state lags behind etcd").Fix("Read its log, or ask another server."))
	defer cancel()
	return s.await(ctx, func(v view) bool { return v.revision >= revision })
}
