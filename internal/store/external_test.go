package store

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func TestServersShareAnExternalEtcdWithStrangers(t *testing.T) {
	if !enter(t, "etcd") {
		return
	}
	const endpoint = "http://127.0.0.1:2379"
	etcd := exec.CommandContext(t.Context(), "etcd", "--data-dir", t.TempDir(), "--listen-client-urls", endpoint, "--advertise-client-urls", endpoint,
		"--listen-peer-urls", "http://127.0.0.1:2380")
	require.NoError(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })
	ctx, terms := patient(t), make(chan office, 100)
	connect := func(prefix, name, addr string) (*Store, error) {
		return OpenExternal(ctx, External{Self: Self{Name: name, Addr: addr}, Endpoints: []string{endpoint}, Prefix: prefix}, quiet)
	}
	join := func(prefix, name, addr string) (s *Store) {
		eventually(t, "etcd answers", func() bool { s, _ = connect(prefix, name, addr); return s != nil })
		t.Cleanup(s.Close)
		return s
	}
	a, b, c, stranger := join("/one", "a", "127.0.0.1:1"), join("/one/", "b", "127.0.0.1:2"), join("/one", "c", "127.0.0.1:3"), join("/one2", "a", "127.0.0.1:1")
	rivalled := make(chan error, 1)
	go func() { _, err := connect("/one2", "a", "127.0.0.1:9"); rivalled <- err }()

	put(t, a, &model.Node{ID: "ours"})
	put(t, stranger, &model.Node{ID: "theirs"})
	require.NotNil(t, synced(t, b).Node("ours"))
	require.Nil(t, b.State().Node("theirs"))
	hasRoster(t, b, "a", "b", "c")

	snapshot := saved(t, a)
	put(t, b, &model.Node{ID: "later"})
	require.NoError(t, b.Restore(ctx, strings.NewReader(snapshot)))
	require.Nil(t, synced(t, a).Node("later"))
	require.NotNil(t, synced(t, stranger).Node("theirs"))

	// A lost lease ends no term while no other server stands.
	stand(t, a, terms)
	first := receive(t, terms)
	alive, err := b.etcd.Get(ctx, b.keys.alive()+"a")
	require.NoError(t, err)
	_, err = b.etcd.Revoke(ctx, clientv3.LeaseID(alive.Kvs[0].Lease))
	require.NoError(t, err)
	synced(t, b)
	hasRoster(t, b, "a", "b", "c")
	require.NoError(t, first.Confirm(ctx))

	stop := stand(t, b, terms)
	require.NoError(t, a.etcd.Close())
	a.end(errors.New("crashed"))
	require.Same(t, b, receive(t, terms).store)
	hasRoster(t, c, "a failed", "b", "c")
	stand(t, c, terms)
	stop()
	require.Same(t, c, receive(t, terms).store)

	require.NoError(t, c.RemoveMember(ctx, "a"))
	require.NoError(t, c.RemoveMember(ctx, "b"))
	receive(t, b.Removed())
	hasRoster(t, c, "c")
	err = receive(t, rivalled)
	require.True(t, problem.Is(err, problem.Conflict), err)

	require.NoError(t, c.Health(ctx))
	_, err = etcdserverpb.NewMaintenanceClient(c.etcd.ActiveConnection()).Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE, MemberID: alive.Header.MemberId,
	})
	require.NoError(t, err)
	require.True(t, problem.Is(c.Health(ctx), problem.StoreFull))
}
