package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/sandbox"
)

func enter(t *testing.T, tools ...string) bool {
	sandbox.Parallel(t)
	return sandbox.Enter(t, tools...)
}

// split returns the host of the store, and the others.
func split(hosts []*host, s *Store) (*host, []*host) {
	at := slices.IndexFunc(hosts, func(h *host) bool { return h.Store == s })
	return hosts[at], slices.Delete(slices.Clone(hosts), at, at+1)
}

// elected returns three servers that all stand for leader, their terms to come, and the first.
func elected(t *testing.T) (hosts []*host, terms chan office, first office) {
	hosts, terms = newCluster(t, 3), make(chan office, 100)
	for _, h := range hosts {
		stand(t, h.Store, terms)
	}
	return hosts, terms, receive(t, terms)
}

// leadEtcd moves etcd's own leadership to the host.
func (h *host) leadEtcd() {
	server := h.member().server
	eventually(h.t, "etcd's leader moves", func() bool {
		ctx, cancel := context.WithTimeout(h.t.Context(), time.Second)
		defer cancel()
		return h.member().leadsEtcd() || server.MoveLeader(ctx, server.Lead(), uint64(server.MemberID())) == nil
	})
}

func TestTheSurvivorsOfALeaderCountEveryWriteOnce(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts, terms, first := elected(t)
	leader, rest := split(hosts, first.store)
	leader.leadEtcd()

	var writers sync.WaitGroup
	var acknowledged atomic.Uint64
	var stop atomic.Bool
	for _, h := range slices.Concat(rest, rest) {
		writers.Go(func() {
			for !stop.Load() {
				if _, err := h.Update(t.Context(), bump); !assert.NoError(t, err) {
					return
				}
				acknowledged.Add(1)
			}
		})
	}
	eventually(t, "writes begin", func() bool { return acknowledged.Load() > 20 })
	leader.crash()
	crashed, before := time.Now(), acknowledged.Load()
	eventually(t, "writes go on", func() bool { return acknowledged.Load() > before+20 })
	t.Log("writes after", time.Since(crashed))
	second := receive(t, terms)
	t.Log("a leader after", time.Since(crashed))
	stop.Store(true)
	writers.Wait()

	require.NotSame(t, first.store, second.store)
	startAll(leader)
	for _, h := range hosts {
		require.Equal(t, acknowledged.Load()-1, synced(t, h.Store).Job(key).Version)
	}
}

func TestALeaderThatIsCutOffLosesItsTermAndSaysWhyItCannotWrite(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts, terms, first := elected(t)
	leader, rest := split(hosts, first.store)

	// An election in etcd alone ends no term.
	rest[0].leadEtcd()
	synced(t, rest[0].Store)
	require.False(t, rest[0].cluster.abandoned(t.Context(), rest[0].current(), new(time.Now())))
	leader.leadEtcd()
	require.NoError(t, first.Confirm(t.Context()))

	leader.partition(true)
	cut := time.Now()
	failures := make(chan error, 1)
	go func() { failures <- first.Confirm(t.Context()) }()
	refused := make(chan error, 1)
	go func() { _, err := leader.Update(t.Context(), bump); refused <- err }()
	second := receive(t, terms)
	t.Log("a leader after", time.Since(cut))
	require.NotSame(t, first.store, second.store)
	put(t, second.store, &model.Node{ID: "meanwhile"})
	receive(t, first.over)
	require.True(t, problem.Is(receive(t, failures), problem.NoQuorum))
	err := receive(t, refused)
	require.True(t, problem.Is(err, problem.NoQuorum), err)
	require.ErrorContains(t, err, "may or may not have been stored")
	_, known := leader.Leader()
	require.False(t, known)
	require.Error(t, leader.Health(t.Context()))

	leader.partition(false)
	eventually(t, "it is back", func() bool { return leader.Health(t.Context()) == nil })
	require.NotNil(t, leader.State().Node("meanwhile"))
	_, err = first.Update(t.Context(), bump)
	require.ErrorIs(t, err, ErrDeposed)
	require.NoError(t, second.Confirm(t.Context()))
}

func TestAWriteThatIsSentAgainIsMadeOnce(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts := newCluster(t, 3)
	fast, slow := hosts[0], hosts[1]
	fast.leadEtcd()
	put(t, slow.Store, &model.Node{ID: "first"})

	// The slow member applies nothing, so it gets no answer and repeats its request.
	disk := slow.member().server.Backend().BatchTx()
	disk.LockOutsideApply()
	decided, written := 0, make(chan error)
	go func() {
		_, err := slow.Update(t.Context(), func(draft *model.Draft) error { decided++; return bump(draft) })
		written <- err
	}()
	_, err := fast.Until(patient(t), func(s model.State) bool { return s.Job(key) != nil })
	require.NoError(t, err)
	// With the record gone again, the checks of a copy would hold.
	_, err = fast.Update(t.Context(), func(draft *model.Draft) error { draft.Delete(draft.Job(key)); return nil })
	require.NoError(t, err)
	applied := fast.member().server.AppliedIndex()
	eventually(t, "a copy arrives", func() bool { return fast.member().server.AppliedIndex() > applied })
	disk.Unlock()

	require.NoError(t, receive(t, written))
	require.Equal(t, 1, decided)
	require.Nil(t, synced(t, slow.Store).Job(key))
}
