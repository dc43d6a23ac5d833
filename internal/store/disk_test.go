package store

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/sandbox"
)

var quiet = slog.New(slog.DiscardHandler)

func bulky(id string, version int) func(*model.Draft) error {
	return func(draft *model.Draft) error {
		draft.Put(&model.Node{ID: model.NodeID(id), Name: fmt.Sprint(version), Datacenter: strings.Repeat("x", 500_000)})
		return nil
	}
}

func TestWritesGoOnByThemselvesAfterTheQuota(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts := newHosts(t, 2)
	hosts[0].config.quota, hosts[1].config.quota = 8<<20, 8<<20
	hosts[1].joins(hosts[0])
	startAll(hosts[0])
	startAll(hosts[1])
	s, stored := hosts[1].Store, 0
	for {
		if _, err := s.Update(patient(t), bulky("n", stored+1)); err != nil {
			require.True(t, problem.Is(err, problem.StoreFull), err)
			break
		}
		stored++
	}
	require.Equal(t, fmt.Sprint(stored), synced(t, s).Node("n").Name)
	for _, h := range hosts {
		eventually(t, "there is room", func() bool { _, err := h.Update(t.Context(), bump); return err == nil })
		eventually(t, "the file shrinks", func() bool { return h.member().server.Backend().Size() < 4<<20 })
		require.Equal(t, fmt.Sprint(stored), h.State().Node("n").Name)
	}
}

func TestAStoreAtItsQuotaIsNotHealthy(t *testing.T) {
	if !enter(t) {
		return
	}
	// What is live exceeds the quota, so no compaction clears the alarm.
	s, err := OpenEmbedded(t.Context(), Embedded{Dir: t.TempDir(), quota: 4 << 20}, quiet)
	require.NoError(t, err)
	defer s.Close()
	stand(t, s, make(chan office, 10))
	eventually(t, "it is healthy", func() bool { return s.Health(t.Context()) == nil })
	for i := 0; err == nil; i++ {
		_, err = s.Update(patient(t), bulky(fmt.Sprint(i), 1))
	}
	require.True(t, problem.Is(err, problem.StoreFull), err)
	eventually(t, "it says that it is full", func() bool { return problem.Is(s.Health(t.Context()), problem.StoreFull) })
}

func TestOldRevisionsAreDroppedAndMembersDefragmentInTurn(t *testing.T) {
	if !enter(t) {
		return
	}
	s, err := OpenEmbedded(t.Context(), Embedded{Dir: t.TempDir(), quota: 256 << 20}, quiet)
	require.NoError(t, err)
	defer s.Close()
	e, ctx := s.cluster.(*embedded), patient(t)
	_, err = s.etcd.Put(ctx, s.keys.defragmenting(), "another")
	require.NoError(t, err)
	for i := range 40 {
		_, err := s.Update(ctx, bulky("n", i))
		require.NoError(t, err)
	}
	for range 2 * keptRevisions {
		put(t, s, &model.Node{ID: "m"})
	}
	eventually(t, "old revisions are dropped", func() bool {
		put(t, s, &model.Node{ID: "m"})
		return e.reclaim(ctx) == nil && e.server.Backend().SizeInUse() < 5<<20
	})
	require.NoError(t, e.reclaim(ctx))
	require.Greater(t, e.server.Backend().Size(), int64(15<<20))

	_, err = s.etcd.Delete(ctx, s.keys.defragmenting())
	require.NoError(t, err)
	eventually(t, "the file shrinks", func() bool { return e.reclaim(ctx) == nil && e.server.Backend().Size() < 5<<20 })
	require.Equal(t, "39", synced(t, s).Node("n").Name)
}

func TestAFullDiskLosesNothing(t *testing.T) {
	if !enter(t) {
		return
	}
	disk, ctx := sandbox.Dir(t), patient(t)
	require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=20m"))
	_, err := OpenEmbedded(ctx, Embedded{Dir: filepath.Join(disk, "small")}, quiet)
	require.True(t, problem.Is(err, problem.StoreFull), err)

	require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=180m"))
	dir, filler := filepath.Join(disk, "etcd"), filepath.Join(disk, "filler")
	s := open(t, dir)
	fill := func() { require.ErrorIs(t, os.WriteFile(filler, make([]byte, 180<<20), 0o600), unix.ENOSPC) }
	put(t, s, &model.Node{ID: "before"})
	require.NoError(t, s.Sync(ctx))
	s.cluster.(*embedded).server.Backend().ForceCommit()
	fill()
	_, err = s.Update(ctx, bump)
	require.True(t, problem.Is(err, problem.StoreFull), err)
	require.True(t, problem.Is(s.Health(ctx), problem.StoreFull))
	require.NoError(t, os.Remove(filler))
	put(t, s, &model.Node{ID: "after"})

	// Another server's writes arrive whatever room this one has.
	fill()
	stored := 0
	for ; ; stored++ {
		draft := model.NewDraft(s.State())
		require.NoError(t, bulky(fmt.Sprint(stored), 0)(draft))
		checks, writes, err := s.operations(draft)
		require.NoError(t, err)
		if _, err = s.transact(ctx, checks, writes...); err != nil {
			require.True(t, problem.Is(err, problem.StoreFull), err)
			break
		}
	}
	require.ErrorContains(t, s.Err(), "is full")
	s.Close()

	// Only the end of the process frees the locks, so a copy stands in for the restart.
	roomy := t.TempDir()
	require.NoError(t, os.CopyFS(roomy, os.DirFS(dir)))
	s = open(t, roomy)
	defer s.Close()
	require.NotNil(t, s.State().Node("before"))
	require.NotNil(t, s.State().Node("after"))
	for i := range stored {
		require.NotNil(t, s.State().Node(model.NodeID(fmt.Sprint(i))))
	}
}

func TestADamagedDirectoryIsRefusedWithItsCause(t *testing.T) {
	if !enter(t) {
		return
	}
	edit := func(path string, change func([]byte) []byte) {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, change(content), 0o600))
	}
	db := datadir.ToBackendFileName
	for _, damage := range []struct {
		says string
		do   func(dir string)
	}{
		{"invalid database", func(dir string) { edit(db(dir), func(b []byte) []byte { return bytes.Repeat([]byte("x"), len(b)) }) }},
		{"damaged", func(dir string) {
			edit(db(dir), func(b []byte) []byte { return append(b[:8192], bytes.Repeat([]byte("x"), len(b)-8192)...) })
		}},
		{"read its database", func(dir string) { edit(db(dir), func(b []byte) []byte { return b[:8192] }) }},
		{"log is missing", func(dir string) { require.NoError(t, os.RemoveAll(datadir.ToWALDir(dir))) }},
		{"crc mismatch", func(dir string) {
			edit(filepath.Join(datadir.ToWALDir(dir), "0000000000000000-0000000000000000.wal"),
				func(b []byte) []byte { return bytes.Replace(b, []byte("precious"), []byte("pernicio"), 1) })
		}},
		{"member.json", func(dir string) { edit(filepath.Join(dir, "member.json"), func(b []byte) []byte { return b[:5] }) }},
	} {
		dir := t.TempDir()
		s := open(t, dir)
		put(t, s, &model.Node{ID: "precious"})
		put(t, s, &model.Node{ID: "later"})
		s.Close()
		damage.do(dir)
		for range 2 {
			_, err := OpenEmbedded(patient(t), Embedded{Dir: dir}, quiet)
			require.ErrorContains(t, err, damage.says)
			require.ErrorContains(t, err, dir)
		}
	}
}
