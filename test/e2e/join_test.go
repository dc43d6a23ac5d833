package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func TestANodeJoinsAndOutlastsTheServerThatItWasGiven(t *testing.T) {
	if !enter(t) {
		return
	}
	founder := newNeighbour(t, 1, founding).start()
	token := rig.File(t, "token", "\ufeff"+strings.TrimSpace(textOf(t, founder.token()))+" \r\n")
	follower := newNeighbour(t, 0, asServer(token, founder)).start()
	require.Equal(t, textOf(t, founder.token()), textOf(t, follower.token()))
	require.Equal(t, founder.rpc(), rig.Get[string](follower.Agent, "/v1/status/leader"))
	node := newNeighbour(t, 2, asNode(token, founder)).start()
	require.NoError(t, os.Remove(token))

	alloc := follower.Run(rig.Job{ID: "far", Script: "echo from afar; exec sleep infinity"})
	require.Equal(t, "a2", alloc.NodeName)
	follower.Printed(alloc, "from afar\n")
	require.Equal(t, "from afar\n", follower.Berth("alloc", "logs", alloc.ID))

	require.Equal(t, "ok", node.health())
	name, err := node.API.Agent().NodeName()
	require.NoError(t, err)
	require.Equal(t, "a2", name)
	_, _, err = node.API.Jobs().List(nil)
	require.ErrorContains(t, err, founder.rpc())

	rig.Eventually(t, "the node has learnt of the follower", func() bool {
		learnt, _ := os.ReadFile(filepath.Join(node.DataDir, "client/servers"))
		return strings.Contains(string(learnt), follower.rpc())
	})
	node.Kill()
	follower.Berth("server", "remove", "a1")
	rig.Eventually(t, "the founder has ended", func() bool { return strings.Contains(founder.Log(), "was removed from the cluster") })
	node.Start()
	require.Equal(t, "from afar\n", follower.Berth("alloc", "logs", alloc.ID))
	requireSameRun(t, follower.Agent, alloc)
}

func TestATokenThatCannotWorkEndsTheAgent(t *testing.T) {
	if !enter(t) {
		return
	}
	server, other := newNeighbour(t, 0, founding).start(), newNeighbour(t, 1, founding).start()
	good := strings.TrimSpace(textOf(t, server.token()))
	secret := good[strings.LastIndex(good, ".")+1:]
	for _, role := range []func(string, *neighbour) string{asNode, asServer} {
		joiner := newNeighbour(t, 2, "")
		for token, want := range map[string]string{
			rig.File(t, "token", strings.Replace(good, secret, strings.Repeat("0", len(secret)), 1)): "the join token is wrong",
			rig.File(t, "token", good[:len(good)-1]):                                                 "holds no join token",
			filepath.Join(sandbox.Dir(t), "absent"):                                                  "no such file",
			other.token():                                                                            "belongs to another cluster",
		} {
			said := joiner.configure(role(token, server)).refusal()
			require.Contains(t, said, want)
			require.Contains(t, said, "server/join-token")
			require.NotContains(t, said, secret[:20])
		}
		require.NoDirExists(t, filepath.Join(joiner.DataDir, "server"))
		require.NoFileExists(t, filepath.Join(joiner.DataDir, "client/tls/node.crt"))
		joiner.configure(role(server.token(), server)).start().Stop()
	}
}

func TestADataDirectoryStaysInItsCluster(t *testing.T) {
	if !enter(t) {
		return
	}
	home, other := newNeighbour(t, 0, founding).start(), newNeighbour(t, 1, founding).start()
	node := newNeighbour(t, 2, asNode(home.token(), home)).start()
	alloc := home.Run(rig.Job{ID: "steady"})
	node.Stop()
	keys := filesIn(t, filepath.Join(node.DataDir, "client/tls"))
	for config, want := range map[string]string{
		asNode(other.token(), other):                                 "than the join token",
		asNode("", other):                                            "than this data directory",
		founding + "client { enabled = true }":                       "than this server would",
		asServer(other.token(), other) + "client { enabled = true }": "than this server would",
	} {
		// The node would otherwise find its own servers again.
		require.NoError(t, os.RemoveAll(filepath.Join(node.DataDir, "client/servers")))
		said := node.configure(config).refusal()
		require.Contains(t, said, want)
		require.Contains(t, said, "empty data directory")
	}
	require.Equal(t, keys, filesIn(t, filepath.Join(node.DataDir, "client/tls")))
	require.NoDirExists(t, filepath.Join(node.DataDir, "server"))
	node.configure(asNode("", home)).start()
	requireSameRun(t, home.Agent, alloc)

	other.Stop()
	before := filesIn(t, other.DataDir)
	require.Contains(t, other.configure(asServer(home.token(), home)).refusal(), "belongs to another cluster")
	require.Equal(t, before, filesIn(t, other.DataDir))
	require.NoError(t, os.CopyFS(other.DataDir+"/client/tls", os.DirFS(node.DataDir+"/client/tls")))
	require.Contains(t, other.configure(founding+"client { enabled = true }").refusal(), "than this server would")
	other.configure(founding).start()
}

func TestACopyOfANodesDirectoryIsRefused(t *testing.T) {
	if !enter(t, "cp") {
		return
	}
	server := newNeighbour(t, 0, founding).start()
	original := newNeighbour(t, 1, asNode(server.token(), server)).start()
	copied := func() *neighbour {
		twin := newNeighbour(t, 2, asNode(server.token(), server))
		out, err := exec.Command("cp", "-a", original.DataDir, twin.DataDir).CombinedOutput()
		require.NoError(t, err, string(out))
		return twin
	}

	require.Contains(t, copied().refusal(), "the data directory is a copy")
	require.Contains(t, server.Log(), "refused a node")

	alloc := server.Run(rig.Job{ID: "steady", Script: "echo here; exec sleep infinity"})
	server.Printed(alloc, "here\n")
	require.Contains(t, copied().refusal(), "the data directory is a copy")
	require.Equal(t, "ok", original.health())
	original.Stop()
	require.Contains(t, copied().refusal(), "the data directory is a copy")

	original.Start()
	require.Equal(t, "here\n", server.Berth("alloc", "logs", alloc.ID))
	requireSameRun(t, server.Agent, alloc)

	server.Berth("job", "stop", "steady")
	server.Settled("steady")
	original.Stop()
	copied().start()
}

func TestCertificatesRotateUnderATaskAndAreRenewedAfterExpiry(t *testing.T) {
	if !enter(t) {
		return
	}
	const brief = `server { certificate_ttl = "6s" }`
	first := newNeighbour(t, 0, founding+brief).start()
	token := rig.File(t, "token", textOf(t, first.token()))
	second := newNeighbour(t, 1, asServer(token, first)+brief).start()
	node := newNeighbour(t, 2, asNode(token, first)).start()
	require.NoError(t, os.Remove(token))
	alloc := first.Run(rig.Job{ID: "steady", Script: "echo here; exec sleep infinity"})
	paths := []string{first.DataDir + "/server/tls/server.crt", second.DataDir + "/server/tls/server.crt", node.DataDir + "/client/tls/node.crt"}
	untilExpired := func() (expiries []time.Time) {
		for _, path := range paths {
			expiries = append(expiries, certificateIn(t, path).NotAfter)
		}
		for _, expiry := range expiries {
			rig.Eventually(t, "the certificate has expired", func() bool { return time.Now().After(expiry) })
		}
		return expiries
	}

	for i, expiry := range untilExpired() {
		rig.Eventually(t, paths[i]+" is renewed", func() bool { return certificateIn(t, paths[i]).NotAfter.After(expiry) })
	}
	second.Printed(alloc, "here\n")

	first.Kill()
	second.Kill()
	node.Kill()
	untilExpired()
	node.Launch()
	second.Launch()
	rig.Eventually(t, "the server says what it waits for", func() bool { return strings.Contains(second.health(), "waits for a quorum") })
	rig.Eventually(t, "the node says what it waits for", func() bool { return strings.Contains(node.health(), "found no leader") })
	first.Start()
	second.Ready()
	node.Ready()
	require.Equal(t, "here\n", first.Berth("alloc", "logs", alloc.ID))
	requireSameRun(t, first.Agent, alloc)
}

func TestAServerAndItsNodeTakeOverARestoredAuthority(t *testing.T) {
	if !enter(t) {
		return
	}
	old := newNeighbour(t, 0, founding).start()
	snapshot, token := filepath.Join(sandbox.Dir(t), "snapshot"), rig.File(t, "token", textOf(t, old.token()))
	old.Berth("operator", "snapshot", "save", snapshot)
	old.Stop()

	heir := newNeighbour(t, 0, founding+"client { enabled = true }").start()
	require.NotEqual(t, textOf(t, token), textOf(t, heir.token()))
	const chainFile = "/client/tls/node.crt"
	rig.Eventually(t, "the node has a certificate", func() bool { _, err := os.Stat(heir.DataDir + chainFile); return err == nil })
	former := textOf(t, heir.DataDir+chainFile)
	heir.takeKeys(old.keyring())
	heir.Berth("operator", "snapshot", "restore", snapshot)
	authority := textOf(t, old.DataDir+"/server/tls/ca.crt")
	followed := func() bool {
		return textOf(t, heir.token()) == textOf(t, token) && strings.HasSuffix(textOf(t, heir.DataDir+chainFile), authority)
	}
	rig.Eventually(t, "the token and the node's certificate are the restored cluster's", followed)
	node := newNeighbour(t, 1, asNode(token, heir))
	node.Launch()
	rig.Eventually(t, "a node links with the restored cluster's token", func() bool { return node.health() == "ok" })

	// This is what a crash leaves that comes before the node has followed.
	heir.Kill()
	require.NoError(t, os.WriteFile(heir.DataDir+chainFile, []byte(former), 0o600))
	heir.Launch()
	rig.Eventually(t, "the node follows after a restart", followed)
}

func TestTheNodeInAServersAgentFollowsTheLeader(t *testing.T) {
	if !enter(t) {
		return
	}
	founder := newNeighbour(t, 1, founding).start()
	both := newNeighbour(t, 0, asServer(founder.token(), founder)+"client { enabled = true, cpu_total_compute = 100000 }").start()
	alloc := both.Run(rig.Job{ID: "steady", Script: "echo here; exec sleep infinity"})
	founder.Printed(alloc, "here\n")

	both.Berth("server", "remove", "a1")
	rig.Eventually(t, "the node is linked to its own server", func() bool {
		return rig.Get[string](both.Agent, "/v1/status/leader") == both.rpc() && both.Command("", "alloc", "logs", alloc.ID).Output == "here\n"
	})
	requireSameRun(t, both.Agent, alloc)
	both.Stop()
	require.NotContains(t, both.Log(), "were not told that this stop is clean")
}
