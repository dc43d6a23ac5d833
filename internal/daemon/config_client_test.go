package daemon

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/node/network"
)

func TestAHostNetworkThatCannotBeFollowedIsOnlyWarnedAbout(t *testing.T) {
	path := filepath.Join(t.TempDir(), "agent.hcl")
	require.NoError(t, os.WriteFile(path, []byte(`client {
  host_network "lan" { cidr = "10.0.0.0/8" }
  host_network "vpn" { interface = "wg0" }
  host_network "six" { cidr = "fd00::/8" }
  host_network "computed" { interface = "{{ GetPrivateInterfaces }}" }
  host_network "empty" {}
}`), 0o600))
	config, warnings, err := LoadConfig(ConfigFlags{Dev: true, Paths: []string{path}})
	require.NoError(t, err)
	require.Len(t, warnings, 3)
	require.Equal(t, map[string]network.HostNetwork{"lan": {Subnet: netip.MustParsePrefix("10.0.0.0/8")}, "vpn": {Interface: "wg0"}}, config.Client.HostNetworks)
}
