package e2e

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

var (
	pluginDrivers = []model.DriverName{model.Exec, model.RawExec, model.Docker, model.Containerd}
	taskDrivers   = []model.DriverName{model.Exec, model.Docker, model.Containerd}
)

func TestEveryPluginDriverServesEveryTaskDriver(t *testing.T) {
	sandbox.Parallel(t)
	for _, driver := range pluginDrivers {
		t.Run(string(driver), func(t *testing.T) {
			if enter(t, engines.Tools...) {
				serveEveryTaskDriver(t, driver)
			}
		})
	}
}

// serveEveryTaskDriver runs the plugin under the driver and, under each driver that
// isolates, a writer that is not root, a reader, and a user of a block device.
func serveEveryTaskDriver(t *testing.T, pluginDriver model.DriverName) {
	running := rig.Engines(t, taskDrivers)
	a := rig.Start(t)
	p := a.NewPlugin(strict.Settings{})
	plugin := p.Job(pluginDriver, strict.Monolith)
	plugin.Script = "echo $BERTH_PLUGIN_DIR >$BERTH_PLUGIN_DIR/where; " + plugin.Script
	a.Run(plugin)
	where, err := os.ReadFile(a.DataDir + "/client/csi/strict/data/where")
	require.NoError(t, err)
	require.Equal(t, a.DataDir+"/client/csi/strict/data\n", string(where))

	block := model.Use{Attachment: model.BlockDevice}
	for _, driver := range taskDrivers {
		name := string(driver)
		a.Create(rig.Volume{ID: name})
		a.Create(rig.Volume{ID: name + "-raw", Use: block})
		job := rig.Job{ID: name, Driver: driver, Volume: name, InGroup: rig.NoRetries, InTask: `user = "1234"`}

		job.Script = "id -u >/data/f && cat /data/f"
		require.Equal(t, "1234\n", a.Output(job), name)
		job.Script, job.ReadOnly = "cat /data/f; touch /data/g || echo refused", true
		require.Equal(t, "1234\nrefused\n", a.Output(job), name)

		job.Volume, job.Use, job.ReadOnly = name+"-raw", block, false
		job.Script = "test -b /data && printf bytes | dd of=/data conv=fsync && echo written; exec sleep 1000"
		a.Printed(a.Run(job), "written\n")
		node, err := os.Stat(target(t, a))
		require.NoError(t, err)
		require.Zero(t, node.Sys().(*syscall.Stat_t).Uid, "the host's device node is never changed")
		job.Script, job.ReadOnly = "head -c5 /data; printf other | dd of=/data conv=fsync || echo ' refused'", true
		require.Equal(t, "bytes refused\n", a.Output(job), name)
	}
	p.Clean()
	a.Berth("job", "stop", plugin.ID)
	requireNoContainers(t, running)
}

func TestANewVolumeGoesToTheImagesUser(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	drivers := slices.DeleteFunc(slices.Clone(taskDrivers), func(d model.DriverName) bool { return d == model.Exec })
	image := engines.Image{Name: "localhost/app:1", User: "app"}
	rig.Engines(t, drivers, image)
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	for _, driver := range drivers {
		a.Create(rig.Volume{ID: string(driver)})
		require.Equal(t, "1500:1600\n", a.Output(rig.Job{ID: string(driver), Driver: driver, Image: image.Name, Volume: string(driver),
			InGroup: rig.NoRetries, Script: "touch /data/f && stat -c %u:%g /data"}))
	}
}
