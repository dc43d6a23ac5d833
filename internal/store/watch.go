package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const reloadPause = 250 * time.Millisecond

// readAll returns all of Berth's keys at one revision, and the generation among them.
func (s *Store) readAll(ctx context.Context, options ...clientv3.OpOption) (*clientv3.GetResponse, string, error) {
	reply, err := s.do(ctx, clientv3.OpGet(string(s.keys), append(options, clientv3.WithPrefix())...))
	if err != nil {
		return nil, "", fmt.Errorf("read the state: %w", err)
	}
	for _, kv := range reply.Get().Kvs {
		if string(kv.Key) == s.keys.generation() {
			return reply.Get(), string(kv.Value), nil
		}
	}
	return reply.Get(), firstGeneration, nil
}

func (s *Store) load(ctx context.Context) error {
	all, generation, err := s.readAll(ctx)
	if err != nil {
		return err
	}
	v := view{revision: all.Header.Revision, generation: generation, state: model.NewState(), resealed: iradix.New[int64]()}
	var lack error
	// etcd sorts its keys, which puts sealing before the records.
	for _, kv := range all.Kvs {
		if err = v.apply(s.keys, s.keyring.Ring, kv, false); err != nil {
			break
		}
		if string(kv.Key) == s.keys.sealing() {
			lack = s.obtainAll(ctx, v.sealing)
		}
	}
	if err == nil {
		_, err = s.writingKey(v)
	}
	switch {
	case lack != nil && problem.Is(err, problem.KeyMissing):
		return lack
	case err != nil:
		return err
	case lack != nil:
		s.log.Warn("an earlier key is missing, without which the snapshots of its time cannot be restored", "error", lack)
	}
	v.state.Index = v.revision
	s.publish(v, model.Diff(s.State(), v.state).Paths)
	return nil
}

// keepUp keeps the view current. After a restore, and when the watch breaks, as after
// a compaction, it reads everything again.
func (s *Store) keepUp(ctx context.Context) {
	pause := reloadPause
	for err := s.watch(ctx); ctx.Err() == nil; {
		if err != nil {
			s.log.Warn("lost track of the state; reading it again", "error", err)
			sleep(ctx, pause)
			pause = min(2*pause, 8*reloadPause)
		}
		if err = s.load(ctx); err == nil {
			pause = reloadPause
			err = s.watch(ctx)
		}
	}
}

// watch returns nil when another generation takes over.
func (s *Store) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	v := s.current()
	for batch := range s.etcd.Watch(ctx, string(s.keys), clientv3.WithPrefix(), clientv3.WithRev(v.revision+1)) {
		if err := batch.Err(); err != nil {
			return err
		}
		var paths []string
		// etcd never splits a transaction over two batches, so nobody sees half of one.
		for _, event := range batch.Events {
			if string(event.Kv.Key) == s.keys.generation() {
				return nil
			}
			if event.Kv.ModRevision != v.revision {
				v.remember()
			}
			before := v.state
			if err := v.apply(s.keys, s.keyring.Ring, event.Kv, event.Type == mvccpb.DELETE); err != nil {
				return err
			}
			if _, lack := s.writingKey(v); lack != nil {
				return lack
			}
			if path, ok := strings.CutPrefix(string(event.Kv.Key), s.keys.records(v.generation)); ok && v.state.At(path) != before.At(path) {
				v.note(before, path)
				paths = append(paths, path)
			}
			v.revision = event.Kv.ModRevision
		}
		v.remember()
		s.publish(v, paths)
	}
	return errors.New("the watch ended")
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
