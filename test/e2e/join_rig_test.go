package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

// neighbour is an agent on loopback ports of its own. Number 0 has the default ones.
type neighbour struct {
	*rig.Agent
	number int
	config string
}

func newNeighbour(t *testing.T, number int, config string) *neighbour {
	n := &neighbour{number: number, config: rig.File(t, "agent.hcl", "")}
	n.Agent = rig.New(t, "-config", n.config).At(fmt.Sprint("http://127.0.0.1:", 4646+10*number))
	return n.configure(config)
}

func (n *neighbour) configure(config string) *neighbour {
	text := fmt.Sprintf("name = \"a%d\"\nports { http = %d, rpc = %d }\n%s", n.number, 4646+10*n.number, 4647+10*n.number, config)
	require.NoError(n.T, os.WriteFile(n.config, []byte(text), 0o600))
	return n
}

func (n *neighbour) start() *neighbour { n.Start(); return n }
func (n *neighbour) rpc() string       { return fmt.Sprint("127.0.0.1:", 4647+10*n.number) }
func (n *neighbour) token() string     { return filepath.Join(n.DataDir, "server", "join-token") }

// refusal starts the agent, and returns its last words.
func (n *neighbour) refusal() string {
	n.T.Helper()
	return n.Refused("", "agent", "-data-dir", n.DataDir, "-config", n.config)
}

func (n *neighbour) health() string {
	body, err := n.API.Raw().Response("/v1/agent/health", nil)
	if err != nil {
		return err.Error()
	}
	defer body.Close()
	return "ok"
}

const founding = "server { enabled = true }\n"

func asServer(token string, via *neighbour) string {
	return fmt.Sprintf("server { enabled = true, join_token_file = %q, retry_join = [%q] }\n", token, via.rpc())
}

func asNode(token string, via *neighbour) string {
	return fmt.Sprintf("client { enabled = true, cpu_total_compute = 100000, join_token_file = %q, servers = [%q] }\n", token, via.rpc())
}

func textOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path] = textOf(t, path)
		}
		return err
	}))
	return files
}

func certificateIn(t *testing.T, path string) *x509.Certificate {
	block, _ := pem.Decode([]byte(textOf(t, path)))
	require.NotNil(t, block)
	certificate, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	return certificate
}

func requireSameRun(t *testing.T, a *rig.Agent, before rig.Alloc) {
	t.Helper()
	now := a.Running(before.JobID)
	require.Equal(t, before.ID, now.ID)
	require.Equal(t, before.TaskStates["main"].StartedAt, now.TaskStates["main"].StartedAt)
}
