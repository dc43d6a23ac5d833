package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func TestDataOutlivesJobsAndAgents(t *testing.T) {
	for _, fs := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(fs, func(t *testing.T) {
			if !enter(t, "mkfs."+fs) {
				return
			}
			a := rig.New(t, "-dev").Start()
			a.Create(rig.Volume{ID: "db", Plugin: "local", More: fmt.Sprintf("mount_options { fs_type = %q }", fs)})
			note := func(text string) rig.Job {
				return rig.Job{ID: "db", Volume: "db", Script: "echo " + text + " >>/data/notes; cat /data/notes; exec sleep infinity"}
			}

			a.Printed(a.Run(note("one")), "one\n")
			a.Kill()
			a.Start()
			a.Printed(a.Run(note("two")), "one\ntwo\n")
			a.Berth("job", "stop", "db")
			a.NothingMounted()
			a.Stop()
			a.Start()
			read := a.Output(rig.Job{ID: "other", Volume: "db", Script: "cat /data/notes; id -un; grep ' /data ' /proc/mounts | cut -d' ' -f3"})
			require.Equal(t, "one\ntwo\nnobody\n"+fs+"\n", read)

			a.Berth("volume", "delete", "db")
			images, err := filepath.Glob(filepath.Join(a.DataDir, "client/csi/local/data/volumes/*"))
			require.NoError(t, err)
			require.Empty(t, images)
		})
	}
}

func TestLocalBlockVolumeKeepsItsBytes(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.New(t, "-dev").Start()
	block := model.Use{Attachment: model.BlockDevice}
	a.Create(rig.Volume{ID: "raw", Plugin: "local", Use: block, More: `capacity_min = "8MiB"`})
	a.Output(rig.Job{ID: "write", Volume: "raw", Use: block, Script: "printf bytes | dd of=/data conv=fsync"})
	read := a.Output(rig.Job{ID: "read", Volume: "raw", Use: block, ReadOnly: true,
		Script: "head -c5 /data; printf other | dd of=/data conv=fsync || echo ' refused'"})
	require.Equal(t, "bytes refused\n", read)
	a.NothingMounted()
	a.Berth("volume", "delete", "raw")
}

func TestDemo(t *testing.T) {
	if !enter(t, "mkfs.ext4", "unshare") {
		return
	}
	tmp := sandbox.Dir(t)
	demo := exec.CommandContext(rig.Context(t), "../../examples/demo.sh", rig.Binary("berth"))
	demo.Env = append(demo.Environ(), "TMPDIR="+tmp)
	out, err := demo.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "first\nsecond\n")
	require.NotContains(t, strings.ToUpper(string(out)), "LEVEL=")
	left, err := filepath.Glob(tmp + "/*")
	require.NoError(t, err)
	require.Empty(t, left)
}
