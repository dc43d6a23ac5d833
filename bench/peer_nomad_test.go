//go:build bench

package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

// nomadConfig is one agent with its state on disk. By default Nomad would probe an update
// service, Consul, Vault and the metadata addresses of clouds, and copy gigabytes for each exec task.
const nomadConfig = `
name                 = "alpha"
data_dir             = %q
bind_addr            = "127.0.0.1"
log_level            = "warn"
disable_update_check = true
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
server {
  enabled          = true
  bootstrap_expect = 1
}
client {
  enabled           = true
  cpu_total_compute = 100000
  network_interface = "lo"
  options           = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault" }
  chroot_env        = { %q = "/" }
}
plugin "raw_exec" {
  config { enabled = true }
}
`

const (
	// A start of Nomad either takes a few seconds or stalls for half a minute. One that stalls is
	// given up, each time a second later, in case the machine is merely slow.
	nomadStart    = 4 * time.Second
	nomadAttempts = 12
)

func nomadEnviron() []string { return append(os.Environ(), "CHECKPOINT_DISABLE=1") }

// startNomad returns once the node is ready to run the driver.
func startNomad(t *testing.T, client *api.Client, driver model.DriverName) (pid int, dataDir string) {
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	for _, i := range interfaces {
		require.NotZero(t, i.Flags&net.FlagLoopback, "Nomad may run only where there is nothing but loopback, and here is %s", i.Name)
	}
	root := smallRoot(t)
	log, err := os.Create(filepath.Join(sandbox.Dir(t), "nomad.log"))
	require.NoError(t, err)
	defer log.Close()
	t.Cleanup(func() {
		if said, err := os.ReadFile(log.Name()); err == nil && t.Failed() {
			t.Logf("Nomad's log:\n%s", said)
		}
	})
	for attempt := range nomadAttempts {
		dataDir = sandbox.Dir(t)
		cmd := exec.Command("nomad", "agent", "-config", rig.File(t, "nomad.hcl", fmt.Sprintf(nomadConfig, dataDir, root)))
		cmd.Env, cmd.Stdout, cmd.Stderr = nomadEnviron(), log, log
		require.NoError(t, cmd.Start())
		for end := time.Now().Add(nomadStart + time.Duration(attempt)*time.Second); time.Now().Before(end); time.Sleep(longestQuery) {
			if nodeRuns(client, model.RawExec) && nodeRuns(client, driver) {
				return cmd.Process.Pid, dataDir
			}
		}
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
	}
	require.FailNow(t, "Nomad does not start")
	return 0, ""
}

func nodeRuns(client *api.Client, driver model.DriverName) bool {
	nodes, _, err := client.Nodes().List(&api.QueryOptions{AllowStale: true}) // Otherwise it waits for a leader.
	if err != nil || len(nodes) == 0 || nodes[0].Status != api.NodeStatusReady {
		return false
	}
	info := nodes[0].Drivers[string(driver)]
	return info != nil && info.Healthy
}

// smallRoot is a root with no more than the workload needs.
func smallRoot(t *testing.T) string {
	root := sandbox.Dir(t)
	said, err := exec.Command("sh", "-ec", `cp -L --parents /bin/sh /bin/sleep /etc/passwd /etc/group $(ldd /bin/sh /bin/sleep | grep -o '/lib[^ ]*' | sort -u) `+root).CombinedOutput()
	require.NoError(t, err, "%s", said)
	return root
}
