package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

// joiner returns a server that joins this one, and is not started yet.
func (n *neighbour) joiner(number int) *neighbour {
	return newNeighbour(n.T, number, asServer(n.token(), n))
}

func (n *neighbour) startNode(others ...*neighbour) *neighbour {
	servers := fmt.Sprintf("%q", n.rpc())
	for _, other := range others {
		servers += fmt.Sprintf(", %q", other.rpc())
	}
	return newNeighbour(n.T, 9, fmt.Sprintf("client { enabled = true, cpu_total_compute = 100000, join_token_file = %q, servers = [%s] }", n.token(), servers)).start()
}

func (n *neighbour) hasMembers(want ...string) {
	n.T.Helper()
	rig.Eventually(n.T, fmt.Sprint("the servers are ", want), func() bool {
		var have []string
		for _, m := range rig.Get[api.ServerMembers](n.Agent, "/v1/agent/members").Members {
			have = append(have, m.Tags["id"]+" "+m.Status)
		}
		return fmt.Sprint(have) == fmt.Sprint(want)
	})
}

func (n *neighbour) jobs() (ids []string) {
	for _, job := range rig.Get[[]api.JobListStub](n.Agent, "/v1/jobs") {
		ids = append(ids, job.ID)
	}
	return ids
}

func (n *neighbour) write(id string) {
	n.T.Helper()
	rig.Eventually(n.T, "the job is stored", func() bool { return n.Write(n.T.Context(), id) == nil })
}

// places returns once a new job runs, for which the node may first have to link again.
func (n *neighbour) places(id string) {
	n.T.Helper()
	n.Submit(rig.Job{ID: id})
	n.Running(id)
}

func threeServers(t *testing.T) (s1, s2, s3 *neighbour) {
	s1 = newNeighbour(t, 1, founding)
	s1.Start()
	s1.write("first")
	s2, s3 = s1.joiner(2), s1.joiner(3)
	s2.Launch()
	s3.Launch()
	s2.Ready()
	s3.Ready()
	s3.hasMembers("a1 alive", "a2 alive", "a3 alive")
	return s1, s2, s3
}

func TestServersAreAddedAndRemoved(t *testing.T) {
	if !enter(t) {
		return
	}
	s1, s2, s3 := threeServers(t)
	s2.write("second")
	require.Equal(t, []string{"first", "second"}, s3.jobs())
	require.Equal(t, []string{s1.rpc(), s2.rpc(), s3.rpc()}, rig.Get[[]string](s2.Agent, "/v1/status/peers"))
	require.Regexp(t, `a\d +127.0.0.1:\d+ +alive +leader`, s3.Berth("server", "members"))
	require.ErrorContains(t, s1.API.Agent().ForceLeave("a2.global"), "is running")
	require.Contains(t, s1.Refused("", "server", "remove", "a9"), `no server named "a9"`)

	require.Contains(t, s1.Berth("server", "remove", "a1"), "is removed")
	require.Contains(t, s1.Failed(), "was removed from the cluster")
	s1.Launch()
	require.Contains(t, s1.Failed(), "was removed from the cluster")
	s3.write("third")

	require.NoError(t, s2.API.Operator().RaftRemovePeerByAddress(s3.rpc(), nil))
	s3.Failed()
	raft, err := s2.API.Operator().RaftGetConfiguration(nil)
	require.NoError(t, err)
	require.Len(t, raft.Servers, 1)
	require.Equal(t, []string{"first", "second", "third"}, s2.jobs())
}

func TestOneServerIsAWayBackFromLostQuorum(t *testing.T) {
	if !enter(t) {
		return
	}
	s1, s2, s3 := threeServers(t)
	s1.startNode(s3)
	before := s3.Run(rig.Job{ID: "runs"})
	s1.Kill()
	s2.Kill()

	require.Contains(t, s3.Refused(rig.Job{ID: "refused"}.String(), "job", "run", "-detach", "-"), "nothing was stored")
	s3.hasMembers("a1 failed", "a2 failed", "a3 alive")
	require.Empty(t, rig.Get[string](s3.Agent, "/v1/status/leader"))
	require.Len(t, rig.Get[[]api.JobListStub](s3.Agent, "/v1/jobs?stale"), 2)
	health, err := s3.API.Agent().Health()
	require.NoError(t, err)
	require.Contains(t, health.Server.Message, "quorum")
	s3.Berth("operator", "snapshot", "save", "-stale", filepath.Join(sandbox.Dir(t), "stale.snap"))

	s3.Stop()
	s3.Start("-force-new-cluster")
	s3.hasMembers("a3 alive")
	s3.places("then")
	require.Equal(t, before.ID, s3.Running("runs").ID)
	require.Equal(t, []string{"first", "runs", "then"}, s3.jobs())
	again := s3.joiner(1)
	again.Start()
	again.hasMembers("a1 alive", "a3 alive")
}

func TestASnapshotBringsBackAStateAndAWholeCluster(t *testing.T) {
	if !enter(t) {
		return
	}
	s := newNeighbour(t, 1, founding)
	s.Start()
	s.startNode()
	before := s.Run(rig.Job{ID: "kept"})
	path := filepath.Join(sandbox.Dir(t), "state.snap")
	require.Contains(t, s.Berth("operator", "snapshot", "save", path), "secrets")
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	require.Regexp(t, `\njob +1\n`, s.Berth("operator", "snapshot", "inspect", path))
	s.write("later")

	content, err := os.ReadFile(path)
	require.NoError(t, err)
	good := string(content)
	for says, bad := range map[string]string{
		"truncated":      good[:len(good)/2] + strings.Repeat(" ", 5<<20),
		"does not match": strings.Replace(good, "kept", "lost", 1),
		"has format 3":   strings.Replace(good, "snapshot 2", "snapshot 3", 1),
	} {
		for _, command := range []string{"restore", "inspect"} {
			require.Contains(t, s.Refused("", "operator", "snapshot", command, rig.File(t, "bad.snap", bad)), says)
		}
	}
	require.Equal(t, []string{"kept", "later"}, s.jobs())
	s.Berth("operator", "snapshot", "restore", path)
	s.places("next")
	require.Equal(t, []string{"kept", "next"}, s.jobs())
	s.Berth("operator", "snapshot", "save", path)

	s.Kill()
	require.Contains(t, s.Refused("", "operator", "snapshot", "save", path), "no agent answers")
	fresh := newNeighbour(t, 1, founding)
	fresh.Start()
	fresh.takeKeys(s.keyring())
	fresh.Berth("operator", "snapshot", "restore", path)
	fresh.places("then")
	require.Equal(t, before.ID, fresh.Running("kept").ID)

	// The old token still admits a server, once etcd trusts the old authority.
	second := s.joiner(2)
	second.Launch()
	require.Contains(t, second.Failed(), "Restart it once")
	fresh.Stop()
	fresh.Start()
	second.Start()
	require.Equal(t, []string{"kept", "next", "then"}, second.jobs())
}

func TestServersRunOnAnExternalEtcd(t *testing.T) {
	if !enter(t, "etcd") {
		return
	}
	const endpoint = "http://127.0.0.1:2379"
	etcd := exec.CommandContext(t.Context(), "etcd", "--data-dir", filepath.Join(sandbox.Dir(t), "etcd"),
		"--listen-client-urls", endpoint, "--advertise-client-urls", endpoint, "--listen-peer-urls", "http://127.0.0.1:2380")
	require.NoError(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })
	block := fmt.Sprintf("server {\nenabled = true\netcd { endpoints = [%q], prefix = \"/ours\" }\n}", endpoint)
	s1, s2 := newNeighbour(t, 1, block), newNeighbour(t, 2, block)
	s1.Start()
	rig.Eventually(t, "a1 leads", func() bool { return rig.Get[string](s1.Agent, "/v1/status/leader") == s1.rpc() })
	s2.Start()
	s1.startNode(s2)
	require.Equal(t, "through a follower\n", s2.Output(rig.Job{ID: "says", Script: "echo through a follower"}))
	before := s2.Run(rig.Job{ID: "runs"})

	s1.Kill()
	s2.places("then")
	require.Equal(t, before.ID, s2.Running("runs").ID)
	s2.hasMembers("a1 failed", "a2 alive")
	require.NoError(t, s2.API.Agent().ForceLeave("a1.global"))
	s2.hasMembers("a2 alive")
	require.NoDirExists(t, filepath.Join(s2.DataDir, "server", "etcd"))
}
