package e2e

import (
	"fmt"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func envTemplate(text string) string {
	return fmt.Sprintf("template {\ndestination = \"secrets/env\"\nenv = true\ndata = %q\n}", text)
}

func TestAnImageAndItsLoginMayComeFromATemplateAndItsStopSignalHolds(t *testing.T) {
	eachEngine(t, func(t *testing.T, driver model.DriverName, _ *engines.Engines, _ *engines.Daemon) {
		registry := engines.StartRegistry(t, engines.Login{Username: "me", Password: "right-password"})
		registry.Push(engines.Image{Name: "db:17", StopSignal: "USR1"})
		a := rig.Start(t)
		for setting, want := range map[string]string{"": "USR1", `kill_signal = "SIGTERM"`: "TERM"} {
			alloc := a.Run(rig.Job{ID: want, Driver: driver, Image: registry.Host + "/db:${TAG}", InGroup: rig.NoRetries,
				InConfig: "auth {\nusername = \"me\"\npassword = \"${PW}\"\n}", InTask: envTemplate("TAG=17\nPW=right-password") + "\n" + setting,
				Script: `for s in USR1 TERM; do trap "echo $s; exit" $s; done; echo up; sleep 1000 & wait`})
			a.Printed(alloc, "up\n")
			a.Berth("job", "stop", want)
			require.Equal(t, "up\n"+want+"\n", a.Berth("alloc", "logs", alloc.ID))
		}
	})
}

func TestAFailedPullDoesNotCostAWriterItsVolume(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Docker})
	registry := engines.StartRegistry(t, engines.Login{})
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	a.Submit(rig.Job{ID: "db", Driver: model.Docker, Image: registry.Host + "/late:1", Volume: "v", InTask: `user = "1000:1000"`,
		Script: "touch /data/f && echo wrote || echo refused; exec sleep 1000", InGroup: `
restart {
  attempts = 10000
  delay    = "100ms"
}
task "sidecar" {
  driver = "exec"
  user   = "root"
  config {
    command = "sleep"
    args    = ["1000"]
  }
  volume_mount {
    volume      = "data"
    destination = "/data"
  }
}`})
	alloc := a.Running("db")
	registry.Push(engines.Image{Name: "late:1"})
	require.Equal(t, "wrote\n", a.Printed(alloc, "\n"))
}

func TestDockerJobsAsPeopleWriteThem(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Docker})
	a := rig.Start(t)
	require.Equal(t, "f\n", a.Output(rig.Job{ID: "short", Driver: model.Docker, InGroup: rig.NoRetries, InTask: `user = "app"`,
		InJob:    "constraint {\nattribute = \"${attr.driver.docker.privileged.enabled}\"\nvalue = true\n}",
		InConfig: `volumes = ["local/not/yet:/made"]`, Script: "touch /made/f; ls /local/not/yet"}))

	said := a.Refused(rig.Job{ID: "share", Driver: model.Docker, InGroup: rig.NoRetries, InTask: envTemplate("PW=right-password"), InConfig: `
mount {
  source = "share"
  target = "/share"
  volume_options {
    driver_config {
      options {
        type   = "tmpfs"
        device = "tmpfs"
        o      = "username=my-own-name,password=${PW}"
      }
    }
  }
}`}.String(), "job", "run", "-")
	require.Contains(t, said, "username=[REDACTED]")
	require.NotContains(t, said, "right-password")
}

func TestAStopSaysThatDockerIsAwayAndLeavesNothingOnceItIsBack(t *testing.T) {
	if !enterWithBridge(t, engines.Tools...) {
		return
	}
	running := engines.Start(t, "--live-restore")
	running.Load(engines.Image{})
	a := rig.Start(t)
	a.Run(rig.Job{ID: "steady", Driver: model.Docker, Script: "exec sleep 1000"})
	a.Submit(rig.Job{ID: "between", Driver: model.Docker, Script: "exit 1", InGroup: "network {\nmode = \"bridge\"\n}\nrestart {\ndelay = \"10m\"\n}"})
	a.UntilLatest("between", restarted("main", 1))
	containers := func(want int) func() bool {
		return func() bool {
			all, err := running.Client.ContainerList(t.Context(), client.ContainerListOptions{All: true})
			return err == nil && len(all.Items) == want
		}
	}
	require.Eventually(t, containers(2), rig.Patience, tick, "one task, and the holder of the other's network")

	running.Docker.Stop()
	a.Berth("job", "stop", "-detach", "between")
	a.Berth("job", "stop", "-detach", "steady")
	_, why := a.Waiting("steady", problem.NodeFault)
	require.Contains(t, why.Message, "docker.sock")
	running.Docker.Start()
	require.Eventually(t, containers(0), rig.Patience, tick)
	require.Empty(t, a.Settled("steady")[0].Waits)
}
