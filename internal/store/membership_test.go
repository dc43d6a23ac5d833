package store

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/types"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func TestAClusterGrowsToFiveAndShrinksToOne(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts := newCluster(t, 5)
	hasRoster(t, hosts[4].Store, "s0", "s1", "s2", "s3", "s4")
	put(t, hosts[3].Store, &model.Node{ID: "n"})
	for _, h := range hosts {
		require.NotNil(t, synced(t, h.Store).Node("n"))
	}
	keeper, ctx := hosts[1], patient(t)
	require.True(t, problem.Is(keeper.RemoveMember(ctx, "s9"), problem.NotFound))

	hosts[0].leadEtcd()
	require.NoError(t, keeper.RemoveMember(ctx, "s0"), "etcd's leader")
	require.NoError(t, hosts[4].RemoveMember(ctx, "s4"), "itself")
	for _, h := range []*host{hosts[0], hosts[4]} {
		receive(t, h.Removed())
		require.ErrorContains(t, h.Err(), "was removed")
		h.stop()
		require.ErrorContains(t, h.start(ctx), "was removed")
	}

	hosts[3].crash()
	hasRoster(t, keeper.Store, "s1", "s2", "s3 failed")
	require.ErrorContains(t, keeper.RemoveMember(ctx, "s2"), "only 1 of 2 servers")
	require.NoError(t, keeper.RemoveMember(ctx, "s3"))
	require.ErrorContains(t, hosts[3].start(ctx), "was removed", "while it was off")
	require.NoError(t, keeper.RemoveMember(ctx, "s2"))
	require.ErrorContains(t, keeper.RemoveMember(ctx, "s1"), "the only server")
	put(t, keeper.Store, &model.Node{ID: "m"})
}

func TestJoinsThatGoWrongLeaveTheClusterWhole(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts, ctx := newHosts(t, 3), patient(t)
	first, second, third := hosts[0], hosts[1], hosts[2]
	startAll(first)
	_, err := first.AddMember(ctx, Self{Name: "s0", Addr: second.config.Self.Addr})
	require.ErrorContains(t, err, `already has a server named "s0"`)
	_, err = first.AddMember(ctx, Self{Name: "s1", Addr: first.config.Self.Addr})
	require.ErrorContains(t, err, "already has a server at 127.0.0.1:5000")
	_, err = first.AddMember(ctx, Self{Name: "s1", Addr: "no port"})
	require.True(t, problem.Is(err, problem.Invalid))

	// One never shows up, and the other crashes once it has data.
	_, err = first.AddMember(ctx, third.config.Self)
	require.NoError(t, err)
	early, crash := context.WithCancel(ctx)
	second.config.Join = func(ctx context.Context) (Seat, error) {
		defer crash()
		return first.AddMember(ctx, second.config.Self)
	}
	require.ErrorIs(t, second.start(early), context.Canceled)
	hasRoster(t, first.Store, "s0", "s1 joining failed", "s2 joining failed")
	put(t, first.Store, &model.Node{ID: "n"})

	second.config.Join = nil
	require.ErrorContains(t, second.start(ctx), "had not finished joining")
	second.joins(first)
	startAll(second)
	require.NotNil(t, second.State().Node("n"))

	first.leadEtcd()
	known, now := map[types.ID]progress{}, time.Now()
	require.NoError(t, first.member().evict(ctx, known, now))
	require.NoError(t, first.member().evict(ctx, known, now.Add(learnerPatience/2)))
	hasRoster(t, first.Store, "s0", "s1", "s2 joining failed")
	require.NoError(t, first.member().evict(ctx, known, now.Add(learnerPatience)))
	hasRoster(t, first.Store, "s0", "s1")
}

func TestOnlyALoneMemberMayChangeItsAddress(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts := newHosts(t, 3)
	first, second, clone := hosts[0], hosts[1], hosts[2]
	startAll(first)
	first.stop()
	first.config.Self.Addr = "127.0.0.1:5100"
	startAll(first)
	second.joins(first)
	startAll(second)
	members, err := second.Members(t.Context())
	require.NoError(t, err)
	require.Equal(t, Member{Self: first.config.Self, Alive: true, Voter: true}, members[0])

	second.stop()
	require.NoError(t, os.CopyFS(clone.config.Dir, os.DirFS(second.config.Dir)))
	startAll(second)
	err = clone.start(patient(t))
	require.ErrorContains(t, err, "belongs to the cluster's server at 127.0.0.1:5001, and this one is at 127.0.0.1:5002")
	put(t, second.Store, &model.Node{ID: "n"})
}

func TestAMemberThatMissedAReplacementIsNotTakenForRemoved(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts := newCluster(t, 4)
	keeper, absent, replaced := hosts[0], hosts[2], hosts[3]
	hasRoster(t, absent.Store, "s0", "s1", "s2", "s3")
	absent.stop()
	require.NoError(t, keeper.RemoveMember(patient(t), "s3"))
	replaced.stop()
	replaced.config.Dir = t.TempDir()
	startAll(replaced)

	// With no leader to correct it, it asks the old s3 for a vote, and reaches the new one.
	keeper.crash()
	hosts[1].crash()
	asked, started := replaced.misdirected.Load(), make(chan error, 1)
	go func() { started <- absent.start(patient(t)) }()
	eventually(t, "it asks twice", func() bool { return len(started) > 0 || replaced.misdirected.Load() > asked+1 })
	startAll(keeper, hosts[1])
	require.NoError(t, receive(t, started))
	hasRoster(t, absent.Store, "s0", "s1", "s2", "s3")
}

func TestOneSurvivorBecomesANewCluster(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts := newCluster(t, 3)
	survivor := hosts[2]
	put(t, survivor.Store, &model.Node{ID: "n"})
	require.Nil(t, survivor.State().Recovery())
	for _, h := range hosts {
		h.crash()
	}
	survivor.config.Alone, survivor.config.Self.Addr = true, "127.0.0.1:5100"
	startAll(survivor)
	require.NotNil(t, survivor.State().Node("n"))
	require.NotNil(t, survivor.State().Recovery())
	hasRoster(t, survivor.Store, "s2")

	survivor.stop()
	survivor.config.Alone = false
	startAll(survivor)
	fresh := hosts[0]
	fresh.config.Dir, fresh.config.Alone = t.TempDir(), true
	require.ErrorContains(t, fresh.start(patient(t)), "no data")
	fresh.config.Alone = false
	fresh.joins(survivor)
	startAll(fresh)
	require.NotNil(t, fresh.State().Node("n"))
	hasRoster(t, fresh.Store, "s0", "s2")
}
