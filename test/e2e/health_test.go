package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const countRuns = "echo run >>/data/runs; sync /data/runs /data; echo $(cat /data/runs); "

// patient has no restart attempt to spare, and never notices that its mount has died.
var patient = rig.Job{ID: "db", Volume: "v", InGroup: rig.NoRetries, Script: countRuns + "exec sleep infinity"}

// fuseServer is the process that serves the volume's one FUSE mount.
func fuseServer(t *testing.T, p *rig.Plugin, volume string) int {
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	require.NoError(t, err)
	for _, path := range commands {
		if command, _ := os.ReadFile(path); strings.Contains(string(command), "serve-fuse\x00"+p.Files(volume)+"\x00") {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			require.NoError(t, err)
			return pid
		}
	}
	require.FailNow(t, "no FUSE server has the volume")
	return 0
}

// shutDownVolume shuts down the one published filesystem, which must be on a loop device.
func shutDownVolume(t *testing.T, a *rig.Agent) {
	const loopMajor, request, withLogFlush = 7, 0x8004587d, 1
	dir, err := os.Open(target(t, a))
	require.NoError(t, err)
	defer dir.Close()
	var stat unix.Stat_t
	require.NoError(t, unix.Fstat(int(dir.Fd()), &stat))
	require.EqualValues(t, loopMajor, unix.Major(stat.Dev))
	require.NoError(t, unix.IoctlSetPointerInt(int(dir.Fd()), request, withLogFlush))
}

func untilUnhealthy(a *rig.Agent, volume, words string) problem.Problem {
	a.T.Helper()
	has := func(p problem.Problem) bool {
		return p.Code == problem.VolumeUnhealthy && strings.Contains(p.Summary(), words)
	}
	waits := rig.Until(a, "/v1/volume/csi/"+volume, func(v nomadcompat.VolumeView) bool { return slices.ContainsFunc(v.Waits, has) }).Waits
	return waits[slices.IndexFunc(waits, has)]
}

func untilWell(a *rig.Agent, volume string) {
	a.T.Helper()
	rig.Until(a, "/v1/volume/csi/"+volume, func(v nomadcompat.VolumeView) bool { return len(v.Waits) == 0 })
}

func taskEvents(a *rig.Agent, job string) string {
	var all []string
	for _, event := range a.Allocs(job)[0].TaskStates["main"].Events {
		all = append(all, event.DisplayMessage)
	}
	return strings.Join(all, "\n")
}

// requireRepaired requires that the patient's one allocation runs again, and then that nothing is left of it.
func requireRepaired(a *rig.Agent, p *rig.Plugin, alloc rig.Alloc, cause string) {
	a.T.Helper()
	a.Printed(alloc, "run run\n")
	require.Equal(a.T, alloc.ID, a.Running("db").ID)
	require.Contains(a.T, taskEvents(a, "db"), cause)
	require.Contains(a.T, taskEvents(a, "db"), "uses no restart attempt")
	untilWell(a, "v")
	a.Berth("job", "stop", "db")
	p.Clean()
}

func TestADeadFUSEMountIsRepairedUnderALiveTask(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asJuiceFS.start(t)
	a.Create(asJuiceFS.volume("v"))
	job := patient
	job.InMount = `sub_path = "part"`
	alloc := a.Run(job)
	a.Printed(alloc, "run\n")

	require.NoError(t, p.Kill(rig.Context(t), p.Made(strict.Publish)[0].Process))
	a.Printed(alloc, "run run\n")
	require.NoError(t, p.Kill(rig.Context(t), p.Made(strict.Publish)[1].Process))
	a.Printed(alloc, "run run run\n")
	require.Contains(t, taskEvents(a, "db"), "Restarting in 2s on a new mount")
	requireRepaired(a, p, alloc, "not connected")
}

func TestATasksOwnMountDecides(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asJuiceFS.start(t)
	a.Create(asJuiceFS.volume("v"))
	alloc := a.Run(patient)
	a.Printed(alloc, "run\n")

	published := target(t, a)
	require.NoError(t, unix.Unmount(published, unix.MNT_DETACH))
	untilUnhealthy(a, "v", "no longer has it mounted")
	require.NoError(t, unix.Mount(p.Files("v"), published, "", unix.MS_BIND, ""))
	untilWell(a, "v")
	require.Zero(t, a.Running("db").TaskStates["main"].Restarts)

	// The host has a good mount, as after a plugin has mounted again, and the task has the dead one.
	require.NoError(t, unix.Kill(fuseServer(t, p, "v"), unix.SIGKILL))
	requireRepaired(a, p, alloc, "not connected")
}

func TestATaskThatFailsOnADeadMountUsesNoAttempt(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asJuiceFS.start(t)
	a.Create(asJuiceFS.volume("v"))
	job := patient
	job.Script = countRuns + "while stat -f /data >/dev/null; do sleep 0.05; done; exit 1"
	alloc := a.Run(job)
	a.Printed(alloc, "run\n")
	require.NoError(t, unix.Kill(fuseServer(t, p, "v"), unix.SIGKILL))
	requireRepaired(a, p, alloc, "not connected")
}

func TestAMountThatDiedWhileTheAgentWasAwayIsRepaired(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asJuiceFS.start(t)
	a.Create(asJuiceFS.volume("v"))
	alloc := a.Run(patient)
	a.Printed(alloc, "run\n")
	a.Kill()
	require.NoError(t, unix.Kill(fuseServer(t, p, "v"), unix.SIGKILL))
	a.Start()
	requireRepaired(a, p, alloc, "not connected")
}

func TestAHungMountStallsNothingElse(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asJuiceFS.start(t)
	a.Create(asJuiceFS.volume("hung"))
	a.Create(asJuiceFS.volume("v"))
	a.Run(rig.Job{ID: "stuck", Volume: "hung", InGroup: rig.NoRetries})
	server := fuseServer(t, p, "hung")
	require.NoError(t, unix.Kill(server, unix.SIGSTOP))
	defer unix.Kill(server, unix.SIGCONT) //nolint:errcheck // It has ended, if all goes well.
	untilUnhealthy(a, "hung", "hangs")

	alloc := a.Run(patient)
	a.Printed(alloc, "run\n")
	require.NoError(t, unix.Kill(fuseServer(t, p, "v"), unix.SIGKILL))
	a.Printed(alloc, "run run\n")
	require.Contains(t, a.Berth("volume", "status", "hung"), "left running")
	a.Stop()
	a.Start()

	require.NoError(t, unix.Kill(server, unix.SIGCONT))
	untilWell(a, "hung")
	require.Zero(t, a.Running("stuck").TaskStates["main"].Restarts)
	a.Berth("job", "stop", "stuck")
	requireRepaired(a, p, alloc, "not connected")
}

func TestKillDuringARepair(t *testing.T) {
	sandbox.Parallel(t)
	for _, rpc := range []strict.RPC{"stop", strict.Unpublish, strict.Unstage, strict.Stage} {
		t.Run(string(rpc), func(t *testing.T) {
			if !enter(t, "mkfs.ext4", "losetup") {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{Filesystems: true})
			a.Create(rig.Volume{ID: "v"})
			job := patient
			job.InMount = `sub_path = "part"`
			if rpc == "stop" {
				job.InTask = `kill_timeout = "30s"`
				job.Script = `mkfifo /local/f && trap 'echo stopping; trap "" INT; cat /local/f; exit 0' INT; ` + countRuns + "while sleep 0.1; do :; done"
			}
			alloc := a.Run(job)
			a.Printed(alloc, "run\n")

			if rpc == "stop" {
				shutDownVolume(t, a)
				a.Printed(alloc, "stopping\n")
				a.Kill()
				letProceed(a, alloc)
				a.Start()
			} else {
				crash{a, p, "agent", strict.Fault{RPC: rpc, Times: 1, Hold: true}}.during(func() { shutDownVolume(t, a) }, nil)
			}
			requireRepaired(a, p, alloc, "shut down")
		})
	}
}

func TestEveryUserOfADeadStageIsRestarted(t *testing.T) {
	if !enter(t, "mkfs.ext4", "losetup") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Filesystems: true})
	job := patient
	job.Count, job.Use.Access, job.InMount = 2, "multi-node-multi-writer", `sub_path = "${NOMAD_ALLOC_INDEX}"`
	job.InGroup += "\ntask \"sidecar\" {\ndriver = \"exec\"\nconfig {\ncommand = \"/bin/sleep\"\nargs = [\"infinity\"]\n}\n}"
	a.Create(rig.Volume{ID: "v", Use: job.Use})
	a.Run(job)
	allocs := a.Allocs("db")
	for _, alloc := range allocs {
		a.Printed(alloc, "run\n")
	}
	shutDownVolume(t, a)
	for _, alloc := range allocs {
		a.Printed(alloc, "run run\n")
	}
	require.Len(t, p.Made(strict.Unstage), 1)
	require.Len(t, a.Allocs("db"), 2)
	a.Berth("job", "stop", "db")
	p.Clean()
}

func TestANodePluginsWordOnHealth(t *testing.T) {
	sandbox.Parallel(t)
	for name, c := range map[string]struct {
		settings strict.Settings
		rpc      strict.RPC
		repairs  int
	}{
		"health":        {strict.Settings{NodeHealth: true}, strict.NodeHealth, 1},
		"old condition": {strict.Settings{NodeCondition: true}, strict.Stats, 0},
	} {
		t.Run(name, func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(c.settings)
			a.Create(rig.Volume{ID: "v", More: `secrets { key = "hunter2" }`})
			id := strict.VolumeID("v")
			require.NoError(t, p.SetHealth(id,
				strict.Ailment{Type: csi.VolumeHealthErrorType_DEGRADED, Message: "hunter2 lost a replica"},
				strict.Ailment{Type: csi.VolumeHealthErrorType_DATA_LOSS}, strict.Ailment{Type: strict.UnknownHealth}))
			alloc := a.Run(patient)
			require.NotContains(t, untilUnhealthy(a, "v", "lost a replica").PluginSaid, "hunter2")

			require.NoError(t, p.SetHealth(id, strict.Ailment{Type: csi.VolumeHealthErrorType_INACCESSIBLE, Message: "no path is left"}))
			untilUnhealthy(a, "v", "no path is left")
			require.Empty(t, p.Made(strict.Unpublish))
			if c.repairs > 0 {
				a.Printed(alloc, "run run\n")
			}
			require.NoError(t, p.SetHealth(id))
			untilWell(a, "v")
			require.Len(t, p.Made(strict.Unpublish), c.repairs)
			require.NotEmpty(t, p.Made(c.rpc))
			a.Berth("job", "stop", "db")
			p.Clean()
		})
	}
}

func untilDegraded(a *rig.Agent, degraded bool) nomadcompat.PluginView {
	a.T.Helper()
	return rig.Until(a, "/v1/plugin/csi/strict", func(v nomadcompat.PluginView) bool { return (v.Instances[0].Degraded != nil) == degraded })
}

func TestAPluginWhoseCallsKeepFailingIsDegraded(t *testing.T) {
	sandbox.Parallel(t)
	for _, rpc := range []strict.RPC{strict.Attach, strict.Stage} {
		t.Run(string(rpc), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{})
			since := untilDegraded(a, false).Instances[0].Since
			fault := p.Fault(strict.Fault{RPC: rpc, Code: codes.Internal, Message: "the array is on fire"})
			for i := range 2 {
				a.Create(rig.Volume{ID: fmt.Sprint("v", i)})
				a.Submit(rig.Job{ID: fmt.Sprint("job", i), Volume: fmt.Sprint("v", i)})
			}
			for _, info := range untilDegraded(a, true).Nodes {
				require.Contains(t, info.HealthDescription, "the array is on fire")
			}
			require.Regexp(t, "(?s)degraded.*the array is on fire", a.Berth("plugin", "status", "strict"))

			require.NoError(t, fault.Clear())
			a.Running("job0")
			require.Equal(t, since, untilDegraded(a, false).Instances[0].Since)
		})
	}
}

func TestAPluginWhoseBackEndIsIllIsDegraded(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{StorageHealth: true})
	require.NoError(t, p.SetStorageHealth(strict.StorageAilment{Type: csi.StorageHealthErrorType_STORAGE_DEGRADED, Message: "one path of two"}))
	require.Contains(t, untilDegraded(a, true).Instances[0].Degraded.PluginSaid, "one path of two")
	a.Create(rig.Volume{ID: "v"})
	a.Run(patient)
	require.NoError(t, p.SetStorageHealth())
	untilDegraded(a, false)
}
