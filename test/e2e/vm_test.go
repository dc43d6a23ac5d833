package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
	"github.com/berth-project/berth/test/vm"
)

// The guest has NFS, autofs, cgroup v2, and every capability for Docker's privileged mode.
func TestVM(t *testing.T) {
	sandbox.Parallel(t)
	if !vm.Enter(t) {
		return
	}
	for _, c := range []struct {
		name string
		test func(*testing.T)
	}{
		{"NFS under containerd", func(t *testing.T) { onRealNFS(t, model.Containerd, model.Exec) }},
		{"NFS under privileged Docker", func(t *testing.T) { onRealNFS(t, model.Docker, model.Docker) }},
		{"automounts", onRealAutofs},
		{"the built-in NFS plugin", builtInNFS},
	} {
		t.Run(c.name, func(t *testing.T) {
			if sandbox.Enter(t, engines.Tools...) {
				c.test(t)
			}
		})
	}
}

func onRealNFS(t *testing.T, plugin, task model.DriverName) {
	export := vm.StartNFS(t).Export("no_root_squash")
	settings := strict.Rocketduck()
	settings.NFSServer = export.Source
	backUpOverNFS(t, settings, plugin, []model.DriverName{task}, func(*rig.Plugin) string { return filepath.Join(export.Dir, "backups") })
}

// automount serves any name beneath a new directory, each with a file "f".
func automount(t *testing.T) (root string) {
	source, root, maps := sandbox.Dir(t), sandbox.Dir(t), sandbox.Dir(t)
	require.NoError(t, os.WriteFile(source+"/f", []byte("arrived\n"), 0o644))
	require.NoError(t, os.WriteFile(maps+"/master", []byte(root+" file:"+maps+"/keys\n"), 0o644))
	require.NoError(t, os.WriteFile(maps+"/keys", []byte("* -fstype=bind :"+source+"\n"), 0o644))
	// autofs never triggers for the daemon's own process group.
	require.NoError(t, exec.CommandContext(t.Context(), "setsid", "-w", "automount", maps+"/master").Run())
	return root
}

func onRealAutofs(t *testing.T) {
	const notice = `propagation_mode = "host-to-task"`
	require.NoError(t, unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, ""))
	root := automount(t)
	a := startWithHostVolume(t, root)
	settings := strict.CernVMFS()
	settings.AutofsRoot = root
	p := a.NewPlugin(settings)
	a.Run(p.Job(model.RawExec, strict.Monolith))
	a.Register(asCernVMFS.volume("cvmfs"))

	for mode, want := range map[model.Propagation]string{model.HostToTask: "arrived\n", model.Private: "absent\n"} {
		read := func(name string) string { return "cat /data/" + name + string(mode) + "/f || echo absent" }
		for _, job := range []rig.Job{
			{ID: "csi", Volume: "cvmfs", Use: asCernVMFS.use, ReadOnly: true, InMount: fmt.Sprintf("propagation_mode = %q", mode), Script: read("csi")},
			hostVolumeJob(model.Exec, "shut", true, mode, read("host")),
		} {
			require.Equal(t, want, a.Output(job), "%s, %s", job.ID, mode)
			id := a.UntilLatest(job.ID, func(rig.Alloc) bool { return true }).ID
			for _, shown := range []string{a.Berth("alloc", "status", id), a.Berth("why", id)} {
				require.Equal(t, mode == model.Private, strings.Contains(shown, notice), shown)
			}
		}
	}
	p.Clean()
}

func builtInNFS(t *testing.T) {
	server := vm.StartNFS(t)
	export := server.Export("no_root_squash")
	a := rig.Start(t)
	a.Run(rig.Job{ID: "nfs", Type: "system", Driver: model.RawExec, InTask: "csi_plugin {\nid = \"nfs\"\ntype = \"monolith\"\n}",
		Script: "exec " + rig.Binary("berth") + " csi nfs -server " + export.Source})
	a.Create(rig.Volume{ID: "v", Plugin: "nfs"})
	a.Printed(a.Run(rig.Job{ID: "db", Volume: "v", Script: "id -un >/data/f && cat /data/f; exec sleep 1000"}), "nobody\n")
	require.FileExists(t, filepath.Join(export.Dir, a.Volume("v").ExternalID, "f"))

	server.Block()
	rig.Until(a, "/v1/plugin/csi/nfs", func(v nomadcompat.PluginView) bool { return v.NodesHealthy == 0 })
	require.Contains(t, a.Berth("plugin", "status", "nfs"), vm.NFSHost)
	a.Berth("job", "stop", "-timeout", rig.Patience.String(), "db")
	a.NothingMounted()
	server.Unblock()
	a.Berth("volume", "delete", "v")
}
