package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/network"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

// serve answers HTTP on the group's port "http" with the variables that describe it.
const serve = `cd $NOMAD_TASK_DIR; echo "$NOMAD_PORT_http $NOMAD_HOST_PORT_http $NOMAD_ADDR_http" >index.html
exec busybox httpd -f -p $NOMAD_PORT_http`

// enterWithBridge is enter for a test that also needs the CNI plugins, which are not on the PATH.
func enterWithBridge(t *testing.T, tools ...string) bool {
	t.Helper()
	if !enter(t, tools...) {
		return false
	}
	bridge, err := network.NewBridge(network.Config{}, "")
	require.NoError(t, err)
	if why := bridge.Lacks(); why != "" {
		sandbox.Lacks(t, "a bridge network: "+why)
	}
	return true
}

// fetch returns the page of a server that may still be starting.
func fetch(t *testing.T, port int) (page string) {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}
	require.Eventually(t, func() bool {
		reply, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d/", port))
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		page = string(body)
		return err == nil
	}, rig.Patience, tick)
	return page
}

func hostPort(a *rig.Agent, alloc rig.Alloc) int {
	return rig.Get[api.Allocation](a, "/v1/allocation/"+alloc.ID).AllocatedResources.Shared.Ports[0].Value
}

func TestPortsOnTheHostsNetwork(t *testing.T) {
	if !enter(t, "busybox") {
		return
	}
	a := rig.Start(t)
	static := "network {\nport \"http\" {\nstatic = 8080\n}\n}"
	a.Run(rig.Job{ID: "first", InGroup: static, Script: serve})
	require.Equal(t, "8080 8080 127.0.0.1:8080\n", fetch(t, 8080))
	a.Submit(rig.Job{ID: "second", InGroup: static, Script: serve})
	require.Contains(t, a.Blocked("second", problem.NoNode).Message, `port 8080 is taken`)
	a.Berth("job", "stop", "first")
	a.Running("second")

	port := hostPort(a, a.Run(rig.Job{ID: "dynamic", InGroup: "network {\nport \"http\" {}\n}", Script: serve}))
	require.Equal(t, fmt.Sprintf("%d %[1]d 127.0.0.1:%[1]d\n", port), fetch(t, port))
}

func TestDockerPublishesAGroupsPorts(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Docker})
	a := rig.Start(t)
	port := hostPort(a, a.Run(rig.Job{ID: "web", Driver: model.Docker, InConfig: `ports = ["http"]`,
		InGroup: "network {\nport \"http\" {\nto = 80\n}\n}", Script: serve}))
	require.Equal(t, fmt.Sprintf("80 %d 127.0.0.1:%[1]d\n", port), fetch(t, port))
}

func TestAGroupBehindTheBridge(t *testing.T) {
	sandbox.Parallel(t)
	for _, driver := range taskDrivers {
		t.Run(string(driver), func(t *testing.T) {
			if !enterWithBridge(t, engines.Tools...) {
				return
			}
			running := rig.Engines(t, []model.DriverName{driver, model.Containerd})
			a := rig.Start(t)
			// The second task is an exec task, and reaches the first on their own loopback.
			alloc := a.Run(rig.Job{ID: "web", Driver: driver, Script: serve, InGroup: `
network {
  mode = "bridge"
  port "http" {
    to = 8080
  }
}
task "neighbour" {
  driver = "exec"
  config {
    command = "/bin/sh"
    args    = ["-c", "until busybox wget -qO- 127.0.0.1:8080; do sleep 0.05; done; exec sleep 1000"]
  }
}`})
			port := hostPort(a, alloc)
			page := fmt.Sprintf("8080 %d 127.0.0.1:%[1]d\n", port)
			require.Equal(t, page, fetch(t, port))
			require.Eventually(t, func() bool { return a.Berth("alloc", "logs", alloc.ID, "neighbour") == page }, rig.Patience, tick)
			_, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:8080")
			require.Error(t, err, "the group's own port is not the host's")
			require.Contains(t, natRules(t), fmt.Sprint(port))

			a.Kill()
			a.Start()
			require.Equal(t, page, fetch(t, port))
			a.Berth("job", "stop", "web")
			require.NotContains(t, natRules(t), fmt.Sprint(port))
			requireNoTaskMounts(t, a)
			requireNoContainers(t, running)
			devices, err := net.Interfaces()
			require.NoError(t, err)
			for _, device := range devices {
				require.False(t, strings.HasPrefix(device.Name, "veth"), device.Name)
			}
		})
	}
}

func TestAFailedDisconnectIsMadeGood(t *testing.T) {
	if !enterWithBridge(t, "busybox") {
		return
	}
	// While the file "broken" exists, portmap fails.
	plugins := sandbox.Dir(t)
	require.NoError(t, os.WriteFile(plugins+"/portmap", []byte("#!/bin/sh\ntest ! -e "+plugins+"/broken || exit 1\n"+
		"PATH=/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni:$PATH exec portmap\n"), 0o755))
	path := fmt.Sprintf("client { cni_path = \"%s:/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni\" }", plugins)
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive), "-config", rig.File(t, "cni.hcl", path)).Start()
	job := rig.Job{ID: "web", Script: serve, InGroup: "network {\nmode = \"bridge\"\nport \"http\" {\nstatic = 8080\n}\n}"}
	a.Run(job)

	require.NoError(t, os.WriteFile(plugins+"/broken", nil, 0o600))
	a.Berth("job", "stop", "web")
	a.Kill()
	require.Contains(t, natRules(t), "8080")
	require.NoError(t, os.Remove(plugins+"/broken"))
	a.Start()
	require.Eventually(t, func() bool { return !strings.Contains(natRules(t), "8080") }, rig.Patience, tick)
	a.Run(job)
	require.Equal(t, "8080 8080 127.0.0.1:8080\n", fetch(t, 8080))
}

func TestAGroupBehindTheBridgeGetsAResolverThatItCanReach(t *testing.T) {
	if !enterWithBridge(t) {
		return
	}
	require.NoError(t, unix.Mount(rig.File(t, "stub", "nameserver 127.0.0.53\n"), "/etc/resolv.conf", "", unix.MS_BIND, ""))
	require.NoError(t, os.MkdirAll("/run/systemd/resolve", 0o755))
	require.NoError(t, os.WriteFile("/run/systemd/resolve/resolv.conf", []byte("nameserver 192.0.2.1\n"), 0o644))
	a := rig.Start(t)
	for mode, server := range map[string]string{"host": "127.0.0.53", "bridge": "192.0.2.1"} {
		job := rig.Job{ID: mode, Script: "cat /etc/resolv.conf", InGroup: rig.NoRetries + "\nnetwork {\nmode = \"" + mode + "\"\n}"}
		require.Equal(t, "nameserver "+server+"\n", a.Output(job))
	}
}

func natRules(t *testing.T) string {
	out, err := exec.CommandContext(t.Context(), "iptables", "-t", "nat", "-S").Output()
	require.NoError(t, err)
	return string(out)
}

func TestABridgeWithoutCNIPluginsSaysSo(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", "server { enabled = true }\nclient {\nenabled = true\ncni_path = \"/nowhere\"\n}")).Start()
	a.Submit(rig.Job{ID: "web", InGroup: "network {\nmode = \"bridge\"\n}"})
	require.Contains(t, a.Blocked("web", problem.NoNode).Message, "cni_path")
}
