package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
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

	dockerOptions(t, a, running)
	dockerSettings(t, a, running)
}

func dockerOptions(t *testing.T, a *rig.Agent, running *engines.Engines) {
	_, err := running.Client.NetworkCreate(t.Context(), "backend", client.NetworkCreateOptions{EnableIPv6: new(true),
		IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: netip.MustParsePrefix("10.8.0.0/24")}, {Subnet: netip.MustParsePrefix("fd08::/64")}}},
	})
	require.NoError(t, err)
	printed := a.Output(rig.Job{ID: "options", Driver: model.Docker, InConfig: `
network_mode    = "backend"
network_aliases = ["primary"]
ipv4_address    = "10.8.0.77"
ipv6_address    = "fd08::77"
dns_options     = ["attempts:4"]
cpuset_cpus     = "0"
oom_score_adj   = 777
interactive     = true`,
		Script: `cat /etc/resolv.conf /proc/self/status /proc/self/oom_score_adj /proc/net/if_inet6; busybox nslookup -type=a primary.; busybox timeout 0.2 cat; echo "stdin $?"`})
	for _, want := range []string{"attempts:4", "Cpus_allowed_list:\t0\n", "\n777\n", "10.8.0.77", "fd080000000000000000000000000077", "stdin 143"} {
		assert.Contains(t, printed, want)
	}
	for _, mode := range []string{"host", "private"} {
		printed := a.Output(rig.Job{ID: mode, Driver: model.Docker, InConfig: fmt.Sprintf("uts_mode = %q\ncgroupns = %[1]q", mode),
			Script: "for n in uts cgroup; do busybox readlink /proc/self/ns/$n; done"})
		for _, kind := range []string{"uts", "cgroup"} {
			own, err := os.Readlink("/proc/self/ns/" + kind)
			require.NoError(t, err)
			assert.Equal(t, mode == "host", strings.Contains(printed, own), "%s is %s", kind, mode)
		}
	}
}

// dockerSettings asks the engine about what a task cannot see, or what takes an engine that is set up otherwise.
func dockerSettings(t *testing.T, a *rig.Agent, running *engines.Engines) {
	a.Run(rig.Job{ID: "settings", Driver: model.Docker, InConfig: "userns_mode = \"host\"\nhealthchecks { disable = true }\nlabels { test = \"settings\" }"})
	list, err := running.Client.ContainerList(t.Context(), client.ContainerListOptions{Filters: client.Filters{}.Add("label", "test=settings")})
	require.NoError(t, err)
	require.Len(t, list.Items, 1)
	reply, err := running.Client.ContainerInspect(t.Context(), list.Items[0].ID, client.ContainerInspectOptions{})
	require.NoError(t, err)
	assert.True(t, reply.Container.HostConfig.UsernsMode.IsHost())
	assert.Equal(t, []string{"NONE"}, reply.Container.Config.Healthcheck.Test)

	// A quota needs XFS, so the engine's refusal is what shows that it got the option.
	quota := rig.Job{ID: "quota", Driver: model.Docker, InConfig: `storage_opt { size = "plenty" }`, InGroup: "restart { attempts = 0 }"}
	a.Submit(quota)
	rig.Eventually(t, "the engine refuses the size", func() bool {
		allocs := a.Allocs(quota.ID)
		return len(allocs) > 0 && regexp.MustCompile(`storage-opt|invalid size`).MatchString(a.Berth("alloc", "status", allocs[0].ID))
	})
}

// lanOnLoopback gives the sandbox a second address, and returns the configuration that names it.
func lanOnLoopback(t *testing.T) string {
	require.NoError(t, exec.CommandContext(t.Context(), "ip", "address", "add", "10.9.0.1/32", "dev", "lo").Run())
	return "client {\nhost_network \"lan\" { cidr = \"10.9.0.0/24\" }\n}"
}
