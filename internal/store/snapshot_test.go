package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func saved(t *testing.T, s *Store) string {
	var snapshot bytes.Buffer
	require.NoError(t, s.Save(patient(t), &snapshot))
	return snapshot.String()
}

func lone(t *testing.T, authority string) *Store {
	s := open(t, t.TempDir())
	t.Cleanup(s.Close)
	put(t, s, &model.Authority{Certificate: []byte(authority)})
	return s
}

func TestARestoreReplacesEverythingAtOnceOnEveryServer(t *testing.T) {
	if !enter(t) {
		return
	}
	hosts, terms := newCluster(t, 3), make(chan office, 100)
	s, other := hosts[0].Store, hosts[1].Store
	var order []model.NodeID
	for i := range 150 {
		order = append(order, model.NodeID(fmt.Sprint(1000-i)))
		put(t, s, &model.Node{ID: order[i]})
	}
	put(t, s, &model.Recovery{Reported: order})
	snapshot := saved(t, s)
	put(t, s, &model.Node{ID: "later"}, &model.Identity{Node: "later", Key: "k"})
	stand(t, other, terms)
	before := receive(t, terms)
	stale := model.NewDraft(other.State())
	require.NoError(t, bump(stale))

	restored := make(chan error, 1)
	go func() { restored <- s.Restore(t.Context(), strings.NewReader(snapshot)) }()
	state, err := other.Until(patient(t), func(state model.State) bool {
		require.NotNil(t, state.Node(order[149]))
		return state.Node("later") == nil
	})
	require.NoError(t, err)
	require.NoError(t, receive(t, restored))
	require.Empty(t, state.Recovery().Reported)
	require.NotNil(t, state.Identity("later"))
	for i := range order[1:] {
		require.Less(t, state.Node(order[i]).CreateIndex, state.Node(order[i+1]).CreateIndex)
	}
	receive(t, before.over)
	require.ErrorIs(t, receive(t, terms).Commit(t.Context(), stale), ErrConflict)

	left, err := s.etcd.Get(t.Context(), s.keys.generations(), clientv3.WithPrefix(), clientv3.WithCountOnly())
	require.NoError(t, err)
	require.EqualValues(t, len(order)+2, left.Count)
	hosts[2].stop()
	startAll(hosts[2])
	require.Len(t, slices.Collect(hosts[2].State().Nodes()), len(order))
}

func TestABadSnapshotChangesNothing(t *testing.T) {
	s := lone(t, "ours")
	put(t, s, &model.Node{ID: "n", Name: "one"})
	good := saved(t, s)
	resealed := func(old, other string) string {
		body := strings.Replace(good[:strings.LastIndex(good, "sha256 ")], old, other, 1)
		return body + fmt.Sprintf(checksumLine, sha256.Sum256([]byte(body)))
	}
	revision := s.State().Index
	for snapshot, says := range map[string]string{
		"":                                     "not a snapshot",
		"\x1f\x8b\x08":                         "not a snapshot",
		good[:len(good)/2]:                     "truncated",
		good[:len(good)-1]:                     "truncated",
		strings.Replace(good, "one", "two", 1): "checksum does not match",
		strings.Replace(good, "snapshot 1", "snapshot 4", 1):   "has format 4",
		resealed(`"Value":{"Format":1`, `"Value":{"Format":3`): "has format 3",
		resealed("node/n", "novelty/n"):                        "unknown kind",
		resealed("node/n", "node/m"):                           "damaged at record node/m",
	} {
		err := s.Restore(t.Context(), strings.NewReader(snapshot))
		require.ErrorContains(t, err, says)
		require.True(t, problem.Is(err, problem.Invalid))
	}
	require.Equal(t, revision, synced(t, s).Index)
	summary, err := Inspect(strings.NewReader(good))
	require.NoError(t, err)
	require.Equal(t, map[string]int{"authority": 1, "node": 1}, summary.Records)
	require.NoError(t, s.Restore(t.Context(), strings.NewReader(good)))
	require.NotNil(t, s.State().Recovery())
}

func TestARestoreThatIsCutShortOrOvertakenChangesNothing(t *testing.T) {
	s, ctx := lone(t, "ours"), t.Context()
	snapshot := saved(t, s)
	ours, err := s.beginStaging(ctx, firstGeneration, "half")
	require.NoError(t, err)
	half := []model.Record{&model.Node{ID: "half"}}
	require.NoError(t, s.stage(ctx, ours, "half", half))
	require.NoError(t, s.load(ctx))
	require.Nil(t, s.State().Node("half"))

	require.NoError(t, s.Restore(ctx, strings.NewReader(snapshot)))
	require.ErrorIs(t, s.stage(ctx, ours, "half", half), errOvertaken)
	left, err := s.etcd.Get(ctx, s.keys.records("half"), clientv3.WithPrefix())
	require.NoError(t, err)
	require.Empty(t, left.Kvs)
}

func TestAnotherClustersSnapshotReplacesOnlyAnEmptyOne(t *testing.T) {
	lost := lone(t, "lost")
	put(t, lost, &model.Job{Key: key}, &model.Identity{Node: "theirs", Key: "a"})
	snapshot := saved(t, lost)

	s := lone(t, "new")
	put(t, s, &model.Node{ID: "own", Name: s.self.Name}, &model.Identity{Node: "own", Key: "b"})
	restore := func(ctx context.Context) error { return s.Restore(ctx, strings.NewReader(snapshot)) }
	for has, record := range map[string]model.Record{"jobs": &model.Job{Key: key}, "volumes": &model.Volume{}, "nodes": &model.Node{ID: "n"}} {
		put(t, s, record)
		require.ErrorContains(t, restore(t.Context()), "of another cluster, and this one has "+has)
		_, err := s.Update(t.Context(), func(draft *model.Draft) error { draft.Delete(record); return nil })
		require.NoError(t, err)
	}
	require.NoError(t, restore(t.Context()))
	state := s.State()
	require.Equal(t, "lost", string(state.Authority().Certificate))
	require.NotNil(t, state.Job(key))
	require.Equal(t, []string{"a", "b"}, []string{state.Identity("theirs").Key, state.Identity("own").Key})
}
