package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/moby/moby/client"
	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func requireNoContainers(t *testing.T, running *engines.Engines) {
	t.Helper()
	require.Empty(t, strings.TrimSpace(running.Ctr("containers", "list", "--quiet")))
	if running.Client != nil {
		left, err := running.Client.ContainerList(t.Context(), client.ContainerListOptions{All: true})
		require.NoError(t, err)
		require.Empty(t, left.Items)
	}
}

// requireNoTaskMounts requires that no secrets directory or network namespace is left.
func requireNoTaskMounts(t *testing.T, a *rig.Agent) {
	t.Helper()
	for _, dir := range []string{"alloc", "run"} {
		mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(a.DataDir, "client", dir)))
		require.NoError(t, err)
		require.Empty(t, mounts)
	}
}

// eachEngine runs the test for each driver that has an engine, with that engine's daemon.
func eachEngine(t *testing.T, test func(*testing.T, model.DriverName, *engines.Engines, *engines.Daemon)) {
	sandbox.Parallel(t)
	for _, driver := range []model.DriverName{model.Docker, model.Containerd} {
		t.Run(string(driver), func(t *testing.T) {
			if !enter(t, engines.Tools...) {
				return
			}
			running := rig.Engines(t, []model.DriverName{driver})
			test(t, driver, running, map[model.DriverName]*engines.Daemon{model.Docker: running.Docker, model.Containerd: running.Containerd}[driver])
		})
	}
}

func untilDriver(a *rig.Agent, driver model.DriverName, healthy bool) {
	rig.Until(a, "/v1/nodes", func(nodes []api.NodeListStub) bool { return nodes[0].Drivers[string(driver)].Healthy == healthy })
}

func TestADriverIsAdvertisedOnlyWhileItWorks(t *testing.T) {
	eachEngine(t, func(t *testing.T, driver model.DriverName, _ *engines.Engines, engine *engines.Daemon) {
		a := rig.Start(t)
		untilDriver(a, driver, true)
		engine.Stop()
		untilDriver(a, driver, false)
		a.Submit(rig.Job{ID: "web", Driver: driver, Script: "exec sleep 1000"})
		require.Regexp(t, `driver "`+string(driver)+`".*\.sock`, a.Blocked("web", problem.NoNode).Message)
		engine.Start()
		a.Running("web")
	})
}

func TestAContainerOutlivesItsAgentAndItsEngine(t *testing.T) {
	eachEngine(t, func(t *testing.T, driver model.DriverName, running *engines.Engines, engine *engines.Daemon) {
		a := rig.Start(t)
		p := a.Plugin(strict.Settings{})
		a.Create(rig.Volume{ID: "v"})
		alloc := a.Run(rig.Job{ID: "db", Type: "batch", Driver: driver, Volume: "v", InGroup: rig.NoRetries,
			Script: "cd /local; mkfifo f; echo before; cat f; echo kept >/data/f; exit 7"})
		a.Printed(alloc, "before\n")

		// While the engine is away, nobody can say that the writer has ended.
		a.Kill()
		engine.Kill()
		a.Start()
		require.Equal(t, "running", a.Allocs("db")[0].ClientStatus)
		require.NoError(t, os.WriteFile(filepath.Join(a.DataDir, "client/alloc", alloc.ID, "main/local/f"), []byte("meanwhile\n"), 0))
		engine.Start()

		ended := a.Settled("db")[0]
		require.Equal(t, []int{7}, exitCodes(ended))
		require.FileExists(t, filepath.Join(p.Files(strict.VolumeID("v")), "f"))
		require.True(t, strings.HasPrefix(a.Berth("alloc", "logs", alloc.ID), "before\n"))
		requireNoContainers(t, running)
		p.Clean()
	})
}

func TestAContainerThatCannotStartNamesTheCause(t *testing.T) {
	eachEngine(t, func(t *testing.T, driver model.DriverName, running *engines.Engines, _ *engines.Daemon) {
		registry := engines.StartRegistry(t, engines.Login{Username: "me", Password: "right-password"})
		private := registry.Push(engines.Image{Name: "private:1"})
		a := rig.New(t, "-config", rig.File(t, "agent.hcl", "server { enabled = true }\nclient { enabled = true }")).Start()
		login := func(password string) string { return "auth {\nusername = \"me\"\npassword = \"" + password + "\"\n}" }
		for words, job := range map[string]rig.Job{
			"absent:1":         {Image: registry.Host + "/absent:1", InConfig: login("right-password")},
			"auth":             {Image: private, InConfig: login("wrong-password")},
			"allow_privileged": {InConfig: "privileged = true"},
			`"privileged"`:     {InConfig: "privilegd = true"},
		} {
			job.ID, job.Driver, job.InGroup = "bad", driver, rig.NoRetries
			said := a.Refused(job.String(), "job", "run", "-")
			require.Contains(t, said, words)
			require.NotContains(t, said, "-password")
		}
		a.Settled("bad")
		require.Equal(t, "pulled\n", a.Output(rig.Job{ID: "good", Driver: driver, Image: private, InConfig: login("right-password"), Script: "echo pulled"}))
		requireNoContainers(t, running)
		requireNoTaskMounts(t, a)
	})
}

func TestDockersRarerOptionsTakeEffect(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Docker})
	a := rig.Start(t)
	job := rig.Job{ID: "rare", Driver: model.Docker, InGroup: rig.NoRetries,
		Script: "id -G | grep -c 1700; awk '/NoNewPrivs/ {print $2}' /proc/self/status; grep -c ' /scratch tmpfs' /proc/mounts; true"}
	require.Equal(t, "0\n0\n0\n", a.Output(job))
	job.InConfig = `
group_add    = ["staff"]
security_opt = ["no-new-privileges"]
mount {
  type   = "volume"
  source = "scratch"
  target = "/scratch"
  volume_options {
    driver_config {
      name = "local"
      options {
        type   = "tmpfs"
        device = "tmpfs"
      }
    }
  }
}`
	require.Equal(t, "1\n1\n1\n", a.Output(job))
	job.InConfig = `runtime = "absent-runtime"`
	require.Contains(t, a.Refused(job.String(), "job", "run", "-"), "absent-runtime")
}

func TestEveryDriverReportsLoadAndOutOfMemory(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, taskDrivers)
	a := rig.Start(t)
	for _, driver := range taskDrivers {
		busy := a.Run(rig.Job{ID: "busy", Driver: driver, InTask: `kill_signal = "SIGKILL"`, Script: "echo up; while :; do :; done"})
		a.Printed(busy, "up\n")
		load := rig.Get[api.AllocResourceUsage](a, "/v1/client/allocation/"+busy.ID+"/stats").Tasks["main"].ResourceUsage
		require.Positive(t, load.CpuStats.Percent, driver)
		require.Positive(t, load.MemoryStats.Usage, driver)
		a.Berth("job", "stop", "busy")

		a.Submit(rig.Job{ID: string(driver), Type: "batch", Driver: driver, InGroup: rig.NoRetries,
			InTask: "resources {\nmemory = 16\n}", Script: "exec tail /dev/zero"})
		require.Contains(t, a.Berth("alloc", "status", a.Settled(string(driver))[0].ID), "memory limit", driver)
	}
}
