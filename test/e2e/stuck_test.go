package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/sys/mount"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

const oneAttempt = "restart {\nattempts = 1\ndelay = \"10ms\"\nmode = \"fail\"\n}"

// inUse runs the plugin's job, and the job "db" on a volume of that plugin.
func inUse(t *testing.T, change func(*rig.Job)) (*rig.Agent, *rig.Plugin, rig.Job) {
	a := rig.Start(t)
	p := a.NewPlugin(strict.Settings{})
	job := p.Job(model.RawExec, strict.Monolith)
	change(&job)
	a.Submit(job)
	a.Create(rig.Volume{ID: "v"})
	a.Run(rig.Job{ID: "db", Volume: "v"})
	return a, p, job
}

func restarted(task string, times uint64) func(rig.Alloc) bool {
	return func(alloc rig.Alloc) bool {
		return alloc.TaskStates[task] != nil && alloc.TaskStates[task].Restarts >= times
	}
}

func TestASidecarCannotTakeAPluginDown(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p, job := inUse(t, func(job *rig.Job) {
		job.InGroup = oneAttempt + `
task "sidecar" {
  driver = "raw_exec"
  config {
    command = "/bin/sh"
    args    = ["-c", "until test -e $NOMAD_ALLOC_DIR/fail; do sleep 0.02; done; exit 1"]
  }
}`
	})
	require.NoError(t, os.WriteFile(filepath.Join(a.DataDir, "client/alloc", a.Running(job.ID).ID, "alloc/fail"), nil, 0o600))
	a.UntilLatest(job.ID, restarted("sidecar", 2))
	a.Berth("job", "stop", "db")
	p.Clean()
}

func TestANewPluginVersionOutlastsAnOutage(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p, job := inUse(t, func(*rig.Job) {})
	require.NoError(t, p.Configure(strict.Settings{Health: strict.Unhealthy}))
	job.InGroup, job.InTask = oneAttempt, strings.Replace(job.InTask, "}", "health_timeout = \"500ms\"\n}", 1)
	a.Submit(job)
	a.UntilLatest(job.ID, restarted("main", 2))

	a.Berth("job", "stop", "-detach", "db")
	_, why := a.Waiting("db", problem.PluginUnhealthy)
	require.Equal(t, "unpublish", why.Step)
	require.NoError(t, p.Configure(strict.Settings{}))
	a.Settled("db")
	p.Clean()
}

func TestAnUnmountSaysThatItsPluginIsAway(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p, job := inUse(t, func(job *rig.Job) { job.InGroup = "restart {\ndelay = \"10m\"\n}" })
	require.NoError(t, p.Kill(rig.Context(t), p.Made()[0].Process))
	a.UntilLatest(job.ID, restarted("main", 1))
	a.Berth("job", "stop", "-detach", "db")
	a.UntilLatest("db", func(alloc rig.Alloc) bool { return len(alloc.Waits) == 1 && alloc.Waits[0].Step == "unpublish" })
	require.NotEmpty(t, a.Mounts())
}

func TestADeadBackEndHoldsNoMountAndCanBeLeft(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p, job := inUse(t, func(*rig.Job) {})
	require.NoError(t, p.Configure(strict.Settings{Health: strict.Unhealthy}))
	a.Kill()
	a.Start()
	a.Berth("job", "stop", "-detach", job.ID)
	a.Berth("job", "stop", "-detach", "db")
	rig.Until(a, "/v1/volume/csi/v", func(v nomadcompat.VolumeView) bool { return v.Attachments[0].Phase == model.Detaching })
	a.NothingMounted()

	a.Berth("volume", "detach", "v", a.Allocs("db")[0].NodeID)
	a.Settled(job.ID)
	a.Berth("volume", "deregister", "v")
}

func TestANewVersionTriesARefusedStageAgain(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	p.Fault(strict.Fault{RPC: strict.Stage, Times: 1, Code: codes.FailedPrecondition})
	a.Submit(rig.Job{ID: "db", Volume: "v"})
	a.Waiting("db", problem.PluginRefused)
	a.Run(rig.Job{ID: "db", Volume: "v", Script: "exec sleep 1000"})
	require.Len(t, p.Made(strict.Stage), 2)
}

// reboot ends the agent and all that it started, and takes away every mount.
func reboot(t *testing.T, a *rig.Agent) {
	a.Kill()
	// The sandbox has a /proc of its own: its shell, this test, and what the agent started.
	others := func() (pids []int) {
		entries, err := os.ReadDir("/proc")
		require.NoError(t, err)
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != 1 && pid != os.Getpid() {
				pids = append(pids, pid)
			}
		}
		return pids
	}
	for _, signal := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
		for _, pid := range others() {
			_ = unix.Kill(pid, signal) // It may have died with its parent.
		}
	}
	require.Eventually(t, func() bool { return len(others()) == 0 }, rig.Patience, tick)
	require.NoError(t, mount.RecursiveUnmount(a.DataDir))
	a.Start()
}

func TestAReboot(t *testing.T) {
	if !enter(t, "mkfs.ext4") {
		return
	}
	a := rig.New(t, "-dev").Start()
	for _, id := range []string{"v", "w"} {
		a.Create(rig.Volume{ID: id, Plugin: "local"})
	}
	db := a.Run(rig.Job{ID: "db", Volume: "v", InGroup: rig.NoRetries, Script: "echo run >>/data/f; echo $(cat /data/f); exec sleep 1000"})
	a.Printed(db, "run\n")
	stubborn := a.Run(rig.Job{ID: "stubborn", Volume: "w", InTask: `kill_timeout = "10m"`, Script: "trap '' INT; echo up; sleep 1000"})
	a.Printed(stubborn, "up\n")
	a.Berth("job", "stop", "-detach", "stubborn")

	reboot(t, a)
	a.Printed(db, "run run\n")
	require.Equal(t, "up\n", a.Berth("alloc", "logs", a.Settled("stubborn")[0].ID), "a stopped job is not started again")
	require.False(t, slices.ContainsFunc(a.Allocs("db"), func(alloc rig.Alloc) bool { return alloc.ID != db.ID }))
	a.Berth("job", "stop", "db")
	a.NothingMounted()
}
