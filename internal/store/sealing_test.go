package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
)

func ringIn(t *testing.T, dir string) *seal.Ring {
	ring, err := seal.OpenRing(filepath.Join(dir, "keyring"))
	require.NoError(t, err)
	return ring
}

func openSealed(t *testing.T, dir string) *Store {
	s, err := OpenEmbedded(t.Context(), Embedded{Dir: dir, Self: Self{Format: Format}, Keyring: Keyring{Ring: ringIn(t, dir)}}, quiet)
	require.NoError(t, err)
	return s
}

// forms lists the keys that the records are stored under, with "" for none.
func forms(t *testing.T, s *Store) (ids []seal.ID) {
	all, err := s.etcd.Get(patient(t), s.keys.generations(), clientv3.WithPrefix())
	require.NoError(t, err)
	for _, kv := range all.Kvs {
		stored, err := unwrap(string(kv.Key), kv.Value)
		require.NoError(t, err)
		ids = append(ids, stored.Key)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func settled(t *testing.T, s *Store, keys int) seal.ID {
	t.Helper()
	require.NoError(t, s.await(patient(t), func(v view) bool { return len(v.sealing.Keys) == keys && !v.sealing.Rewriting }))
	active := s.current().sealing.active()
	require.Equal(t, []seal.ID{active}, forms(t, s))
	return active
}

func TestSealingGoesOnFromWhereverItWasCutShort(t *testing.T) {
	for steps := range 4 {
		dir, ctx := t.TempDir(), patient(t)
		s := open(t, dir)
		// In base64, this one would not fit a request.
		noise := make([]byte, 1_150_000)
		_, _ = rand.Read(noise)
		put(t, s, &model.Node{ID: "large", Name: base64.StdEncoding.EncodeToString(noise)})
		for i := range 60 {
			put(t, s, &model.Node{ID: model.NodeID(fmt.Sprint(i)), Name: "precious"})
		}
		before := slices.Collect(s.State().Nodes())
		s.keyring.Ring = ringIn(t, dir)
		for _, step := range []func() error{
			func() error { _, err := s.keyring.Ring.Make(); return err },
			func() error { return s.propose(ctx, s.current()) },
			func() error { return s.activate(ctx, s.current()) },
			func() error {
				some, _ := s.etcd.Get(ctx, s.keys.generations(), clientv3.WithPrefix(), clientv3.WithLimit(10))
				key, _ := s.writingKey(s.current())
				_, err := s.rewriteSome(ctx, key, s.sealingAt(s.current().sealing), some.Kvs)
				return err
			},
		}[:steps+1] {
			require.NoError(t, step())
		}
		s.Close()

		s = openSealed(t, dir)
		settled(t, s, 1)
		require.NoError(t, s.load(ctx))
		require.Equal(t, before, slices.Collect(s.State().Nodes()))
		s.Close()
	}
}

func TestARotationLosesNoWriteAndMovesNoIndex(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	s := openSealed(t, t.TempDir())
	defer s.Close()
	stand(t, s, make(chan office, 10))
	put(t, s, &model.Node{ID: "still"}, &model.Node{ID: "moved"})
	still, stale := s.State().Node("still"), model.NewDraft(s.State())
	stale.Put(&model.Node{ID: "moved", Name: "stale"})
	put(t, s, &model.Node{ID: "moved", Name: "newer"})
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 25 {
				_, err := s.Update(t.Context(), bump)
				assert.NoError(t, err)
			}
		})
	}
	for i := range 3 {
		key, err := s.Rotate(patient(t))
		require.NoError(t, err)
		require.Equal(t, key.ID, settled(t, s, i+2))
	}
	writers.Wait()
	require.EqualValues(t, 99, s.State().Job(key).Version)
	require.Same(t, still, s.State().Node("still"))
	require.ErrorIs(t, s.commit(t.Context(), nil, stale), ErrConflict)
	put(t, s, &model.Node{ID: "still", Name: "changed"})

	// What a restore wrote before a key changed is rewritten once it counts.
	_, err := s.etcd.Put(t.Context(), s.keys.records(firstGeneration)+"node/plain", `{"Format":1,"Record":{"ID":"plain"}}`)
	require.NoError(t, err)
	eventually(t, "it is sealed", func() bool { return len(forms(t, s)) == 1 })

	moved, err := s.etcd.Get(t.Context(), s.keys.records(firstGeneration)+"node/moved")
	require.NoError(t, err)
	_, err = s.etcd.Put(t.Context(), s.keys.records(firstGeneration)+"node/still", string(moved.Kvs[0].Value))
	require.NoError(t, err)
	require.ErrorContains(t, s.load(t.Context()), "record node/still is damaged: it was changed or moved")
}

func TestNothingIsWrittenThatAServerCannotRead(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts, ctx := newCluster(t, 3), patient(t)
	put(t, hosts[0].Store, &model.Node{ID: "precious"})
	var peers sync.Map
	upgrade := func(h *host) {
		h.stop()
		h.config.Self.Format = Format
		h.config.Keyring = Keyring{Ring: ringIn(t, h.config.Dir), Fetch: func(ctx context.Context, plea Plea) (all []*seal.Key, _ error) {
			for _, addr := range plea.Servers {
				if peer, ok := peers.Load(addr); ok {
					keys, _ := peer.(*Store).Keys(ctx, plea.Ticket)
					all = append(all, keys...)
				}
			}
			return all, nil
		}}
		startAll(h)
		peers.Store(h.config.Self.Addr, h.Store)
		stand(t, h.Store, make(chan office, 100))
	}
	upgrade(hosts[0])
	upgrade(hosts[1])
	s := hosts[0].Store
	novelty := func(draft *model.Draft) error { draft.Put(&model.Annals{}); return nil }
	eventually(t, "it names the server", func() bool {
		_, err := s.Update(ctx, novelty)
		require.Error(t, err)
		return strings.Contains(err.Error(), "server s2 runs an earlier version")
	})
	_, err := s.Rotate(ctx)
	require.ErrorContains(t, err, "the key was not changed")
	put(t, s, &model.Node{ID: "meanwhile"})
	require.NotNil(t, synced(t, hosts[2].Store).Node("meanwhile"))
	require.Equal(t, []seal.ID{""}, forms(t, s))

	upgrade(hosts[2])
	active := settled(t, s, 1)
	for _, h := range hosts {
		_, err := ringIn(t, h.config.Dir).Key(active)
		require.NoError(t, err)
		require.NotNil(t, synced(t, h.Store).Node("precious"))
	}
	_, err = s.Update(ctx, novelty)
	require.NoError(t, err)
	_, err = s.AddMember(ctx, Self{Name: "old", Addr: "127.0.0.1:5009"})
	require.ErrorContains(t, err, "cannot read")
	_, err = s.Keys(ctx, "no ticket")
	require.True(t, problem.Is(err, problem.Untrusted), err)
}

func TestOldValuesLeaveTheFilesAndTheLogStaysWhole(t *testing.T) {
	dir := t.TempDir()
	holds := func(path string) bool {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return bytes.Contains(content, []byte("precious"))
	}
	db, log := datadir.ToBackendFileName(dir), filepath.Join(datadir.ToWALDir(dir), "0000000000000000-0000000000000000.wal")
	s := open(t, dir)
	put(t, s, &model.Node{ID: "n", Name: "precious"})
	s.Close()
	s = openSealed(t, dir)
	require.True(t, holds(db))
	e := s.cluster.(*embedded)
	eventually(t, "it is cleared", func() bool { return e.scrub(t.Context()) == nil && e.scrubbed().LogUpTo > 0 })
	put(t, s, &model.Node{ID: "later"})
	s.Close()
	require.False(t, holds(db))
	require.True(t, holds(log))

	// A crash has left half a new log.
	require.NoError(t, os.MkdirAll(datadir.ToWALDir(dir)+".spare/torn", 0o700))
	for round := range 2 {
		s = openSealed(t, dir)
		require.False(t, holds(log))
		require.NoDirExists(t, datadir.ToWALDir(dir)+".spare")
		require.Equal(t, "precious", s.State().Node("n").Name)
		require.Len(t, slices.Collect(s.State().Nodes()), 2+round)
		put(t, s, &model.Node{ID: "last"})
		s.Close()
	}
	s, err := OpenEmbedded(t.Context(), Embedded{Dir: dir, Alone: true, Keyring: Keyring{Ring: ringIn(t, dir)}}, quiet)
	require.NoError(t, err)
	defer s.Close()
	require.NotNil(t, s.State().Node("last"))
}

func TestAStateThatOutlastsItsServerIsNotSealedUnasked(t *testing.T) {
	if !enter(t, "etcd") {
		return
	}
	const endpoint = "http://127.0.0.1:2379"
	etcd := exec.CommandContext(t.Context(), "etcd", "--data-dir", t.TempDir(), "--listen-client-urls", endpoint, "--advertise-client-urls", endpoint)
	require.NoError(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })
	connect := func(prefix string, keyring Keyring) (s *Store) {
		config := External{Self: Self{Name: "a", Addr: "127.0.0.1:1", Format: Format}, Endpoints: []string{endpoint}, Prefix: prefix, Keyring: keyring}
		eventually(t, "etcd answers", func() bool { s, _ = OpenExternal(t.Context(), config, quiet); return s != nil })
		return s
	}
	for prefix, keyring := range map[string]Keyring{"/kept": {}, "/new": {New: true}, "/idle": {New: true}, "/temporary": {Temporary: true}} {
		s := connect(prefix, Keyring{})
		if prefix == "/idle" {
			put(t, s, &model.Authority{})
		} else {
			put(t, s, &model.Job{Key: key})
		}
		s.Close()
		keyring.Ring = ringIn(t, t.TempDir())
		s = connect(prefix, keyring)
		if prefix != "/kept" {
			require.Equal(t, []seal.ID{""}, forms(t, s))
			defer stand(t, s, make(chan office, 10))()
			_, err := s.Rotate(patient(t))
			require.NoError(t, err)
		}
		settled(t, s, 1)
		t.Cleanup(s.Close)
	}
}
