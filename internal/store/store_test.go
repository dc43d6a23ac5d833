package store

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
)

func open(t *testing.T, dir string) *Store {
	s, err := OpenEmbedded(t.Context(), Embedded{Dir: dir}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return s
}

var key = model.JobKey{Namespace: "default", ID: "a/b"}

func bump(draft *model.Draft) error {
	next := &model.Job{Key: key}
	if job := draft.Job(key); job != nil {
		next.Version = job.Version + 1
	}
	draft.Put(next)
	return nil
}

func TestRacingWritesAreAllKeptOverARestart(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() {
			_, err := s.Update(t.Context(), bump)
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	before := s.State().Job(key)
	require.EqualValues(t, 19, before.Version)
	s.Close()

	s = open(t, dir)
	defer s.Close()
	require.Equal(t, before, s.State().Job(key))
}

func TestAWriteRestsOnWhatItReadAndOnLeadership(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	draft := func() *model.Draft {
		d := model.NewDraft(s.State())
		d.DependOn(&model.Job{Key: key})
		d.Put(&model.Node{ID: "n"})
		return d
	}
	require.NoError(t, s.Lead(t.Context(), func(ctx context.Context, term *Term) {
		stale := draft()
		_, err := s.Update(ctx, bump)
		require.NoError(t, err)
		require.ErrorIs(t, term.Commit(ctx, stale), ErrConflict)
		require.Nil(t, s.State().Node("n"))
		require.NoError(t, term.Commit(ctx, draft()))

		// The same server starts again, and need not wait for its old term.
		require.NoError(t, s.Lead(t.Context(), func(nextCtx context.Context, next *Term) {
			<-ctx.Done()
			require.ErrorIs(t, term.Commit(nextCtx, draft()), ErrDeposed)
			require.ErrorIs(t, term.Confirm(nextCtx), ErrDeposed)
			require.NoError(t, next.Confirm(nextCtx))
			require.NoError(t, next.Commit(nextCtx, draft()))
		}))
	}))
}

func TestRecordsOfAnotherFormatAreRefusedAndKept(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	path := s.keys.records(firstGeneration) + "node/n"
	for stored, words := range map[string]string{`{"Format":3,"Record":{}}`: "has format 3", `{"Format":1,"Rec`: "is damaged"} {
		_, err := s.etcd.Put(t.Context(), path, stored)
		require.NoError(t, err)
		require.ErrorContains(t, s.load(t.Context()), words)
		kept, err := s.etcd.Get(t.Context(), path, clientv3.WithSerializable())
		require.NoError(t, err)
		require.Equal(t, stored, string(kept.Kvs[0].Value))
	}
}
