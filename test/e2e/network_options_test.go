package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"testing"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
)

func TestNetworkAndContainerOptionsReachTheTask(t *testing.T) {
	if !enterWithBridge(t, engines.Tools...) {
		return
	}
	running := rig.Engines(t, []model.DriverName{model.Docker, model.Containerd})
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive), "-config", rig.File(t, "lan.hcl", lanOnLoopback(t))).Start()

	for _, driver := range []model.DriverName{model.Exec, model.Docker, model.Containerd} {
		assert.Equal(t, "db-0\n", a.Output(rig.Job{ID: string(driver), Driver: driver, Script: "busybox hostname",
			InGroup: "network {\nmode = \"bridge\"\nhostname = \"db-${NOMAD_ALLOC_INDEX}\"\n}"}), driver)
	}

	own, err := os.Readlink("/proc/self/ns/net")
	require.NoError(t, err)
	for config, onHost := range map[string]bool{"": false, `network_mode = "host"`: true} {
		assert.Equal(t, onHost, own+"\n" == a.Output(rig.Job{ID: fmt.Sprint("host-", onHost), Driver: model.Docker, InConfig: config,
			Script: "busybox readlink /proc/self/ns/net", InGroup: "network {\nmode = \"bridge\"\n}"}), config)
	}

	web := func(id, mode, hostNetwork string) rig.Job {
		return rig.Job{ID: id, Script: serve, InGroup: fmt.Sprintf(
			"network {\nmode = %q\nport \"http\" {\nhost_network = %q\n}\n}\nservice {\nname = %q\nport = \"http\"\nprovider = \"nomad\"\n}", mode, hostNetwork, id)}
	}
	port := hostPort(a, a.Run(web("bridged", "bridge", "lan")))
	assert.Regexp(t, fmt.Sprintf(`-d 10\.9\.0\.1/32 .*--dport %d`, port), natRules(t))
	port = hostPort(a, a.Run(web("plain", "host", "lan")))
	address := net.JoinHostPort("10.9.0.1", fmt.Sprint(port))
	assert.Contains(t, fetch(t, port), address)
	rig.Eventually(t, "the service is at "+address, func() bool {
		services, _, _ := a.API.Services().Get("plain", nil)
		return len(services) == 1 && services[0].Address == "10.9.0.1"
	})
	a.Submit(web("nowhere", "host", "wan"))
	assert.Contains(t, a.Blocked("nowhere", problem.NoNode).Message, `host_network "wan"`)

	_, err = running.Client.NetworkCreate(t.Context(), "backend", client.NetworkCreateOptions{
		IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: netip.MustParsePrefix("10.8.0.0/24")}}},
	})
	require.NoError(t, err)
	printed := a.Output(rig.Job{ID: "options", Driver: model.Docker, InConfig: `
network_mode    = "backend"
network_aliases = ["primary"]
ipv4_address    = "10.8.0.77"
dns_options     = ["attempts:4"]
cpuset_cpus     = "0"
oom_score_adj   = 777
interactive     = true
healthchecks { disable = true }`,
		Script: `cat /etc/resolv.conf /proc/self/status /proc/self/oom_score_adj; busybox nslookup -type=a primary.; busybox timeout 0.2 cat; echo "stdin $?"`})
	for _, want := range []string{"attempts:4", "Cpus_allowed_list:\t0\n", "\n777\n", "10.8.0.77", "stdin 143"} {
		assert.Contains(t, printed, want)
	}
}

// lanOnLoopback gives the sandbox a second address, and returns the configuration that names it.
func lanOnLoopback(t *testing.T) string {
	require.NoError(t, exec.CommandContext(t.Context(), "ip", "address", "add", "10.9.0.1/32", "dev", "lo").Run())
	return "client {\nhost_network \"lan\" { cidr = \"10.9.0.0/24\" }\n}"
}
