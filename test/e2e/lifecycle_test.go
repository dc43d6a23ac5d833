package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

const dataMount = "volume_mount {\nvolume = \"data\"\ndestination = \"/data\"\n}\n"

// hookTask is InGroup for a further task.
func hookTask(name string, hook model.Hook, sidecar bool, script, more string) string {
	return fmt.Sprintf("\ntask %q {\ndriver = \"exec\"\nlifecycle {\nhook = %q\nsidecar = %t\n}\nconfig {\ncommand = \"/bin/sh\"\nargs = [\"-c\", %q]\n}\n%s\n}\n",
		name, hook, sidecar, script, more)
}

// noting is a script that notes its start, its stop and each SIGHUP.
func noting(name string) string {
	return fmt.Sprintf(`note() { echo $1 >> /alloc/data/%s; }; trap 'note down; exit' INT; trap 'note hup' HUP; note up; while :; do sleep 1000 & wait; done`, name)
}

// untilNoted waits for a file in the allocation's shared data to hold just these words.
func untilNoted(a *rig.Agent, alloc rig.Alloc, name, words string) {
	a.T.Helper()
	rig.Eventually(a.T, name+" notes "+words, func() bool {
		text, _ := os.ReadFile(filepath.Join(a.DataDir, "client/alloc", alloc.ID, "alloc/data", name))
		return strings.Join(strings.Fields(string(text)), " ") == words
	})
}

func lastEvent(alloc rig.Alloc, task, kind string) *api.TaskEvent {
	for _, event := range slices.Backward(alloc.TaskStates[task].Events) {
		if event.Type == kind {
			return event
		}
	}
	return nil
}

func TestHooksRunOnceAndInOrderOnAVolume(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "data"})
	alloc := a.Run(rig.Job{ID: "app", Volume: "data", InTask: `user = "1234"`, Script: "echo main >> /data/main; " + noting("main"),
		InGroup: hookTask("init", model.Prestart, false, "echo init >> /data/init; echo ran >> /alloc/data/init", dataMount+`user = "root"`) +
			hookTask("proxy", model.Prestart, true, noting("proxy"), "") +
			hookTask("hello", model.Poststart, false, "echo ran >> /alloc/data/hello", "") +
			hookTask("bye", model.Poststop, false, "cat /data/init /data/main; stat -c %u /data", dataMount+`user = "root"`)})
	untilNoted(a, alloc, "main", "up")
	a.UntilLatest("app", func(alloc rig.Alloc) bool { return alloc.TaskStates["hello"].State == "dead" })

	a.Kill()
	a.Start()
	rig.Eventually(t, "the node takes a signal", func() bool { return a.Command("", "alloc", "signal", "-s", "hup", alloc.ID, "main").Code == 0 })
	untilNoted(a, alloc, "main", "up hup")
	a.Berth("alloc", "restart", alloc.ID, "main")
	untilNoted(a, alloc, "main", "up hup down up")
	untilNoted(a, alloc, "init", "ran")
	untilNoted(a, alloc, "proxy", "up")
	require.Contains(t, a.Refused("", "alloc", "restart", alloc.ID, "init"), "Task not running")
	require.Contains(t, a.Refused("", "alloc", "signal", "-s", "nope", alloc.ID), "unknown signal")

	a.Berth("alloc", "restart", "-all-tasks", alloc.ID)
	untilNoted(a, alloc, "main", "up hup down up down up")
	untilNoted(a, alloc, "proxy", "up down up")
	untilNoted(a, alloc, "hello", "ran ran")
	a.Berth("job", "stop", "app")
	ended := a.Settled("app")[0]
	tasks := ended.TaskStates
	require.Equal(t, "complete", ended.ClientStatus)
	require.Equal(t, "init\ninit\nmain\nmain\nmain\n1234\n", a.Berth("alloc", "logs", alloc.ID, "bye"))
	require.Less(t, tasks["init"].FinishedAt, tasks["main"].StartedAt)
	require.Less(t, tasks["main"].FinishedAt.UnixNano(), lastEvent(ended, "proxy", api.TaskKilling).Time)
	require.Less(t, tasks["proxy"].FinishedAt, tasks["bye"].StartedAt)
}

func TestAFailedPrestartAndAnEndedLeaderStopTheGroup(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Submit(rig.Job{ID: "broken", InGroup: rig.NoRetries + hookTask("init", model.Prestart, false, "exit 3", "") + hookTask("bye", model.Poststop, false, "echo bye", "")})
	a.Submit(rig.Job{ID: "led", Type: "batch", Script: "true", InTask: "leader = true",
		InGroup: hookTask("proxy", model.Prestart, true, "exec sleep infinity", "") + hookTask("long", model.Poststart, false, "exec sleep infinity", "")})
	broken := a.Settled("broken")[0]
	require.Equal(t, "failed", broken.ClientStatus)
	require.Zero(t, broken.TaskStates["main"].StartedAt)
	require.Equal(t, "bye\n", a.Berth("alloc", "logs", broken.ID, "bye"))
	led := a.Settled("led")[0]
	require.Equal(t, "complete", led.ClientStatus)
	require.Contains(t, lastEvent(led, "proxy", api.TaskKilling).DisplayMessage, "leader")
}

func TestALostAllocationRunsNoPoststopOnItsVolume(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 2, Grace: grace})
	c.Plugin(strict.Settings{}, "")
	c.Create(rig.Volume{ID: "data"})
	c.Submit(rig.Job{ID: "app", Volume: "data", InGroup: hookTask("bye", model.Poststop, false, "echo bye >> /data/bye; cat /data/bye", dataMount)})
	first := c.Running("app")
	node := c.NodeOf(first)
	node.Partition()
	c.Waiting("app", problem.Unfenced)
	node.Heal()
	second := c.Moved(first)
	c.Berth("job", "stop", "-detach", "app")
	lost := c.Settled("app")[0]
	require.Zero(t, lost.TaskStates["bye"].StartedAt)
	require.Contains(t, lastEvent(lost, "bye", api.TaskKilled).DisplayMessage, "is lost")
	require.Equal(t, "bye\n", c.Berth("alloc", "logs", second.ID, "bye"))
}

func TestHooksRunAgainAfterAReboot(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 1})
	node := c.Nodes[0]
	c.Submit(rig.Job{ID: "app", Script: "echo up; exec sleep infinity", InGroup: hookTask("init", model.Prestart, false, "true", "")})
	first := c.UntilLatest("app", func(alloc rig.Alloc) bool {
		return alloc.TaskStates["main"] != nil && alloc.TaskStates["main"].State == "running"
	})
	c.Berth("alloc", "restart", first.ID)
	require.Zero(t, c.Allocs("app")[0].TaskStates["init"].Restarts)
	before := c.Allocs("app")[0].TaskStates["main"].StartedAt
	node.PowerOff()
	node.Boot()
	after := c.UntilLatest("app", func(alloc rig.Alloc) bool {
		return alloc.TaskStates["main"] != nil && alloc.TaskStates["main"].StartedAt.After(before)
	})
	require.Greater(t, after.TaskStates["init"].StartedAt, before)
	require.Less(t, after.TaskStates["init"].FinishedAt, after.TaskStates["main"].StartedAt)
}

func TestShutdownDelayAndStickyData(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	script := "echo x >> /local/n; echo $(wc -l < /local/n) >> /alloc/data/n; exec sleep infinity"
	plain := a.Run(rig.Job{ID: "plain", Script: script, InGroup: rig.NoRetries, InTask: `shutdown_delay = "200ms"`})
	untilNoted(a, plain, "n", "1")
	a.Berth("job", "restart", "-batch-size", "50%", "plain")
	untilNoted(a, plain, "n", "1 2")
	a.Berth("job", "restart", "-reschedule", "plain")
	untilNoted(a, a.Running("plain"), "n", "1")
	old := a.UntilAllocs("plain", func(allocs []rig.Alloc) bool { return allocs[0].Settled })[0]
	require.GreaterOrEqual(t, lastEvent(old, "main", api.TaskTerminated).Time-lastEvent(old, "main", api.TaskKilling).Time, int64(200e6))

	sticky := a.Run(rig.Job{ID: "sticky", Script: script, InGroup: "shutdown_delay = \"1h\"\nephemeral_disk {\nsticky = true\n}"})
	untilNoted(a, sticky, "n", "1")
	a.Berth("alloc", "stop", "-no-shutdown-delay", sticky.ID)
	untilNoted(a, a.Running("sticky"), "n", "1 2")
	a.Berth("job", "stop", "-detach", "sticky")
	a.UntilLatest("sticky", func(alloc rig.Alloc) bool { return lastEvent(alloc, "main", string(model.EventShutdownDelay)) != nil })
	a.Berth("job", "stop", "-no-shutdown-delay", "sticky")
}
