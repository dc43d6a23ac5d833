package daemon_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/daemon"
	"github.com/berth-project/berth/internal/model"
)

func TestConfigHasAConsulOnlyWithItsBlock(t *testing.T) {
	load := func(text string) (*model.Consul, error) {
		path := filepath.Join(t.TempDir(), "agent.hcl")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		c, _, err := daemon.LoadConfig(daemon.ConfigFlags{Dev: true, Paths: []string{path}})
		return c.Consul, err
	}
	for text, want := range map[string]*model.Consul{
		`name = "a"`: nil,
		`consul {}`:  {Address: "127.0.0.1:8500"},
		"consul {\naddress = \"https://c:8501\"\nauth = \"u:p\"\nverify_ssl = false\n}": {
			Address: "c:8501", TLS: true, SkipVerify: true, User: "u", Password: "p",
		},
	} {
		got, err := load(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := load(`consul { address = "u:hidden@c:8500" }`)
	require.ErrorContains(t, err, "consul.address: expected a host and a port")
	require.NotContains(t, err.Error(), "hidden")
}
