package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const nfsPluginJob = `
variable "host" {
  type = string
}
variable "state" {
  type = string
}

job "nfs" {
  constraint {
    attribute = "${attr.unique.hostname}"
    value     = var.host
  }
  group "monolith" {
    task "plugin" {
      driver = %q
      config {
        command = %q
        args    = ["--endpoint=${CSI_ENDPOINT}", "--node-id=${attr.unique.hostname}", "--dir=${var.state}"]
        %s
      }
      csi_plugin {
        id                     = "strict"
        type                   = "monolith"
        mount_dir              = "/csi"
        stage_publish_base_dir = "/local/csi"
      }
    }
  }
}`

// An NFS plugin under containerd could not find its target's parent, then mounted where
// only it could see, and the task's user could not write.
func TestNFSUnderContainerdUsedFromExec(t *testing.T) {
	sandbox.Parallel(t)
	for _, driver := range pluginDrivers {
		t.Run(string(driver), func(t *testing.T) {
			if enter(t, engines.Tools...) {
				settings := strict.Rocketduck()
				backUpOverNFS(t, settings, driver, taskDrivers, func(p *rig.Plugin) string { return p.Files(settings.VolumeID("backups", nil)) })
			}
		})
	}
}

// backUpOverNFS runs the plugin under one driver and a writer under each of the others.
// The directory is where their files must arrive.
func backUpOverNFS(t *testing.T, settings strict.Settings, driver model.DriverName, writers []model.DriverName, directory func(*rig.Plugin) string) {
	rig.Engines(t, append([]model.DriverName{driver}, writers...))
	a := rig.Start(t)
	p := a.NewPlugin(settings)
	config := p.Job(driver, strict.Monolith).InConfig + map[model.DriverName]string{
		model.Containerd: fmt.Sprintf("\nimage = %q\nhost_network = true\ncap_add = [\"CAP_SYS_ADMIN\", \"CAP_CHOWN\", \"CAP_SYS_CHROOT\"]", engines.Busybox),
		model.Docker:     fmt.Sprintf("\nimage = %q\nnetwork_mode = \"host\"", engines.Busybox),
	}[driver]
	host, err := os.Hostname()
	require.NoError(t, err)
	said := a.Pipe(fmt.Sprintf(nfsPluginJob, driver, rig.Binary("strict"), config),
		"job", "run", "-timeout", rig.Patience.String(), "-var", "host="+host, "-var", "state="+p.Dir, "-")
	require.Contains(t, said, "stage_publish_base_dir")

	shared := model.Use{Access: model.MultiNodeMultiWriter}
	a.Create(rig.Volume{ID: "backups", Use: shared, More: "parameters {\nmode = \"777\"\n}\nmount_options {\nfs_type = \"ext4\"\n}"})
	for _, writer := range writers {
		name := string(writer)
		job := rig.Job{ID: name, Driver: writer, Volume: "backups", Use: shared, InConfig: `cap_add = ["sys_chroot"]`,
			InTask: "volume_mount {\nvolume = \"data\"\ndestination = \"/mnt/backups\"\npropagation_mode = \"bidirectional\"\n}",
			Script: "id -un >/mnt/backups/" + name + " && echo done; exec sleep 1000"}
		if writer != model.Exec {
			job.InTask += "\nuser = \"nobody\""
		}
		a.Printed(a.Run(job), "done\n")
		written, err := os.ReadFile(filepath.Join(directory(p), name))
		require.NoError(t, err)
		require.Equal(t, "nobody\n", string(written))
	}
	for _, writer := range writers {
		a.Berth("job", "stop", string(writer))
	}
	a.Berth("volume", "delete", "backups")
	p.Clean()
}
