package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func TestServersOfAnExternalEtcdAgreeOnOneAuthority(t *testing.T) {
	if !enter(t, "etcd") {
		return
	}
	under := func(prefix string) string {
		return founding + fmt.Sprintf("server { etcd { endpoints = [\"http://127.0.0.1:2379\"], prefix = %q } }\n", prefix)
	}
	const client = "client { enabled = true, cpu_total_compute = 100000 }"
	first, second := newNeighbour(t, 0, under("/a")), newNeighbour(t, 1, under("/a")+client)
	first.Launch()
	second.Launch()
	rig.Eventually(t, "the server says what it waits for", func() bool { return strings.Contains(first.Log(), "127.0.0.1:2379") })
	etcd := exec.CommandContext(t.Context(), "etcd", "--data-dir", sandbox.Dir(t),
		"--listen-client-urls", "http://127.0.0.1:2379", "--advertise-client-urls", "http://127.0.0.1:2379")
	require.NoError(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })
	first.Ready()
	second.Ready()
	require.Equal(t, textOf(t, first.token()), textOf(t, second.token()))
	alloc := first.Run(rig.Job{ID: "steady", Script: "echo here; exec sleep infinity"})
	first.Printed(alloc, "here\n")
	newNeighbour(t, 2, asNode(first.token(), second)).start()

	second.Stop()
	require.Contains(t, second.configure(under("/mistyped")+client).refusal(), "belongs to another cluster")
	second.configure(under("/a") + client).start()
	requireSameRun(t, first.Agent, alloc)
}
