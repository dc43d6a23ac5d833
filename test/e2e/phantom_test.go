package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func TestNoTaskStartsOnAPhantomMount(t *testing.T) {
	for name, c := range map[string]struct {
		fault strict.Fault
		use   model.Use
		words string
	}{
		"nothing published":   {fault: strict.Fault{RPC: strict.Publish, Lie: strict.Pretend}, words: "sees no mount"},
		"nothing staged":      {fault: strict.Fault{RPC: strict.Stage, Lie: strict.Pretend}, words: "bind of the staging directory"},
		"published in hiding": {fault: strict.Fault{RPC: strict.Publish, Lie: strict.Hide}, words: "sees no mount"},
		"staged in hiding":    {fault: strict.Fault{RPC: strict.Stage, Lie: strict.Hide}, words: "bind of the staging directory"},
		"no device":           {strict.Fault{RPC: strict.Publish, Lie: strict.Pretend}, model.Use{Attachment: model.BlockDevice}, "no block device"},
	} {
		t.Run(name, func(t *testing.T) {
			if !enter(t, "losetup") {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{})
			a.Create(rig.Volume{ID: "v", Use: c.use})
			lie := p.Fault(c.fault)
			a.Submit(rig.Job{ID: "db", Volume: "v", Use: c.use})

			alloc, why := a.Waiting("db", problem.PhantomMount)
			require.Contains(t, why.Message, c.words)
			require.Equal(t, []string{"v", "alpha", "verify"}, []string{why.Volume, why.Node, why.Step})
			// Berth tries again from the stage up, and is no more taken in the next time.
			_, err := p.Await(rig.Context(t), func(strict.Call) bool { return len(p.Made(strict.Unpublish)) >= 2 })
			require.NoError(t, err)
			require.Zero(t, a.Allocs("db")[0].TaskStates["main"].StartedAt)

			require.NoError(t, lie.Clear())
			require.Equal(t, alloc.ID, a.Running("db").ID)
			a.Berth("job", "stop", "db")
			p.Clean()
		})
	}
}

func TestAMountIsCheckedAgainBeforeARestart(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	alloc := a.Run(rig.Job{ID: "db", Volume: "v", InGroup: "restart {\ndelay = \"10ms\"\n}",
		Script: "echo run >>/data/runs; echo $(cat /data/runs); rm -f /local/f; mkfifo /local/f; echo up; cat /local/f"})
	a.Printed(alloc, "up\n")

	for _, m := range a.Mounts() {
		require.NoError(t, unix.Unmount(m.Mountpoint, 0))
	}
	require.NoError(t, os.WriteFile(filepath.Join(a.DataDir, "client/alloc", alloc.ID, "main/local/f"), nil, 0))

	a.Printed(alloc, "run run\n")
	require.Contains(t, a.Log(), "sees no mount")
	require.Len(t, p.Made(strict.Stage), 2)
}

func TestAChangedFilesystemWaitsToBeAccepted(t *testing.T) {
	if !enter(t, "mkfs.ext4", "losetup") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Filesystems: true})
	a.Create(rig.Volume{ID: "v"})
	a.Output(rig.Job{ID: "first", Volume: "v", Script: "touch /data/old"})
	require.Equal(t, "/data/old\n", a.Output(rig.Job{ID: "second", Volume: "v", Script: "ls /data/old"}))
	require.Contains(t, a.Refused("", "volume", "accept", "v"), "no changed filesystem")

	require.NoError(t, p.Reformat(strict.VolumeID("v"), "ext4"))
	a.Submit(rig.Job{ID: "third", Volume: "v", Script: "touch /data/new; echo $(ls /data); exec sleep infinity"})
	_, why := a.Waiting("third", problem.FilesystemChanged)
	require.Contains(t, why.WayOut, "berth volume accept v")
	a.Kill()
	a.Start()
	alloc, _ := a.Waiting("third", problem.FilesystemChanged)
	require.Zero(t, alloc.TaskStates["main"].StartedAt)

	a.Berth("volume", "accept", "v")
	a.Printed(a.Running("third"), "lost+found new\n")
	a.Berth("job", "stop", "third")
	p.Clean()
}

func TestAPluginInAPrivateNamespaceIsNotHealthy(t *testing.T) {
	if !enter(t, "unshare") {
		return
	}
	a := rig.Start(t)
	p := a.NewPlugin(strict.Settings{})
	job := p.Job(model.RawExec, strict.Monolith)
	honest := job.Script
	job.Script = strings.Replace(honest, "exec ", "exec unshare --mount ", 1)
	a.Submit(job)
	a.Running(job.ID)
	plugin := rig.Until(a, "/v1/plugin/csi/strict", func(v nomadcompat.PluginView) bool {
		return len(v.Instances) == 1 && v.Instances[0].Problem != nil && v.Instances[0].Problem.Code == problem.PluginIsolated
	})
	require.Zero(t, plugin.NodesHealthy)
	require.Contains(t, a.Berth("plugin", "status", "strict"), "would not reach the host")

	job.Script = strings.Replace(honest, "exec ", "exec unshare --mount --propagation unchanged ", 1)
	a.Run(job)
	require.Equal(t, 1, rig.Get[nomadcompat.PluginView](a, "/v1/plugin/csi/strict").NodesHealthy)
}

func TestAnUnmountThatDidNotHappenHoldsTheVolume(t *testing.T) {
	for _, rpc := range []strict.RPC{strict.Unpublish, strict.Unstage} {
		t.Run(string(rpc), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(strict.Settings{})
			a.Create(rig.Volume{ID: "v"})
			a.Run(rig.Job{ID: "db", Volume: "v"})
			lie := p.Fault(strict.Fault{RPC: rpc, Lie: strict.Pretend})
			a.Berth("job", "stop", "-detach", "db")

			a.Waiting("db", problem.StillMounted)
			require.Empty(t, p.Made(strict.Detach))
			require.Contains(t, a.Refused("", "volume", "delete", "v"), "in use")
			require.NoError(t, lie.Clear())
			a.Settled("db")
			require.Len(t, p.Made(strict.Detach), 1)
			p.Clean()
		})
	}
}
