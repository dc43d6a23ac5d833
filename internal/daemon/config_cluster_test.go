package daemon

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire/trust"
)

func TestConfigReadsAClustersKeys(t *testing.T) {
	c, warnings, err := loadConfigText(t, ConfigFlags{DataDir: "/d", ForceNewCluster: true}, `
		bind_addr = "0.0.0.0", addresses { http = "127.0.0.1" }, advertise { rpc = "s1.example" }, ports { rpc = 5000 }
		server {
			enabled = true, bootstrap_expect = 3, join_token_file = "/token", heartbeat_grace = "3s", certificate_ttl = "1h"
			server_join { retry_join = ["a", "b:1"] }
			retry_join = ["::1", "a:4647"], start_join = ["[fd00::1]:2"]
		}
		client { enabled = true, node_pool = "fast" }`)
	require.NoError(t, err)
	require.Empty(t, warnings)
	require.Equal(t, []string{"127.0.0.1", "0.0.0.0", "s1.example:5000", "fast"}, []string{c.BindAddr, c.RPCAddr, c.Advertise, c.Client.Pool})
	require.Equal(t, ServerConfig{
		Enabled: true, DownAfter: 3 * time.Second, CertificateTTL: time.Hour, ForceNewCluster: true,
		Join: Join{TokenFile: "/token", Servers: []string{"a:4647", "b:1", "[::1]:4647", "[fd00::1]:2"}},
	}, c.Server)

	c, _, err = loadConfigText(t, ConfigFlags{DataDir: "/d"}, `server { enabled = true, etcd {
		endpoints = ["https://e:2379"], ca_file = "ca", cert_file = "crt", key_file = "key", username = "u", password = "p", prefix = "/b"
	} }`)
	require.NoError(t, err)
	require.Equal(t, &store.External{
		Endpoints: []string{"https://e:2379"}, TLS: store.TLSFiles{CA: "ca", Cert: "crt", Key: "key"}, Username: "u", Password: "p", Prefix: "/b",
	}, c.Server.Etcd)

	c, _, err = loadConfigText(t, ConfigFlags{DataDir: "/d", BindAddr: "0.0.0.0"},
		`client { enabled = true, servers = ["a"], server_join { retry_join = ["b"] }, join_token_file = "/token" }`)
	require.NoError(t, err, "a node's API changes nothing, and needs no -insecure")
	require.Equal(t, Join{TokenFile: "/token", Servers: []string{"a:4647", "b:4647"}}, c.Client.Join)
}

func TestConfigWarnsAServerThatWouldBeAloneUnawares(t *testing.T) {
	for text, want := range map[string]string{
		`server { enabled = true, retry_join = ["a"] }`:   "founds a cluster of its own",
		`server { enabled = true, bootstrap_expect = 3 }`: "does not wait for other servers",
	} {
		_, warnings, err := loadConfigText(t, ConfigFlags{DataDir: "/d"}, text)
		require.NoError(t, err, text)
		require.Len(t, warnings, 1, text)
		require.Contains(t, warnings[0], want)
	}
}

func TestAFounderThatNamesItsOwnTokenIsToldToLeaveItOut(t *testing.T) {
	dir := t.TempDir()
	a := &agent{dir: &dataDir{path: dir}}
	a.config.Server.Join.TokenFile = filepath.Join(dir, "server", "join-token")
	_, err := a.embeddedAuthority(t.Context(), trust.ServerFiles(a.dir.server()))
	require.ErrorContains(t, err, "found the cluster, leave that key out")
}

func TestConfigRefusesClustersThatCannotWork(t *testing.T) {
	const server = "server { enabled = true }\n"
	for text, want := range map[string]string{
		`client { enabled = true }`:                                        "a client needs servers",
		`client { servers = "a" }`:                                         "1:10: client.servers: expected a list",
		`client { servers = ["http://a:4647"] }`:                           "is not a host with an optional port",
		`client { servers = ["a:0"] }`:                                     "is not a host with an optional port",
		`client { servers = [""] }`:                                        "is not a host with an optional port",
		`client { node_pool = "all" }`:                                     "stands for every pool",
		`server { retry_join = ["provider=aws tag_key=a"] }`:               "cloud auto-join",
		`server { heartbeat_grace = "2s" }`:                                "of 3s or more",
		`server { certificate_ttl = 72 }`:                                  "a duration with its unit",
		`advertise { rpc = "0.0.0.0" }`:                                    "names no machine",
		server + `ports { rpc = 4646 }`:                                    "both 4646",
		server + `server { join_token_file = "t" }`:                        "needs the others' addresses",
		server + `client { enabled = true, join_token_file = "t" }`:        "would found another",
		server + `server { join_token_file = "t", retry_join = ["a"] }`:    "could not reach this one at 127.0.0.1:4647",
		server + `server { etcd {} }`:                                      "needs endpoints",
		server + `server { etcd { endpoints = ["e:1"], key_file = "k" } }`: "both cert_file and key_file",
		server + `server { etcd { endpoints = ["https://u:p@e"] } }`:       "a login belongs in",
	} {
		_, _, err := loadConfigText(t, ConfigFlags{DataDir: "/d"}, text)
		require.ErrorContains(t, err, want, text)
	}
	_, _, err := loadConfigText(t, ConfigFlags{DataDir: "/d", ForceNewCluster: true}, `client { enabled = true, servers = ["a"] }`)
	require.ErrorContains(t, err, "only for a server with embedded etcd")
}
