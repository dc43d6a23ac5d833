package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func ownerOf(t *testing.T, parts ...string) string {
	var stat unix.Stat_t
	require.NoError(t, unix.Lstat(filepath.Join(parts...), &stat))
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}

func TestOwnerAndModeHoldBeforeAWriterStarts(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v", More: "owner = \"70:71\"\nmode = \"0750\""})
	files, outside := p.Files(strict.VolumeID("v")), sandbox.Dir(t)
	require.NoError(t, os.MkdirAll(files+"/deep/er", 0o700))
	require.NoError(t, os.WriteFile(files+"/deep/er/f", nil, 0o600))
	require.NoError(t, os.Symlink(outside, files+"/link"))
	look := rig.Job{ID: "look", Volume: "v", Script: "echo $(stat -c %u:%g:%a /data /data/deep/er/f)", ReadOnly: true, InTask: `user = "root"`}
	require.Equal(t, "0:0:755 0:0:600\n", a.Output(look), "a reader changes nothing")

	look.ReadOnly, look.InTask = false, `user = "70"`
	require.Equal(t, "70:71:750 70:71:600\n", a.Output(look))
	require.Equal(t, []string{"70:71", "0:0"}, []string{ownerOf(t, files, "link"), ownerOf(t, outside)})

	require.NoError(t, os.Chown(files+"/deep/er/f", 5, 5))
	look.ID = "again"
	require.Equal(t, "70:71:750 5:5:600\n", a.Output(look), "the tree is not walked while the top is right")

	a.Create(rig.Volume{ID: "v", More: "owner = \"70:72\"\nmode = \"2770\""})
	look.ID = "changed"
	require.Equal(t, "70:72:2770 70:72:600\n", a.Output(look))
	p.Clean()
}

func TestTheGroupGoesThroughAPluginThatTakesOne(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{MountGroup: true})
	a.Create(rig.Volume{ID: "v", More: `owner = "70:71"`})
	require.NoError(t, os.WriteFile(p.Files(strict.VolumeID("v"))+"/f", nil, 0o600))
	require.Equal(t, "70:71 70:0\n", a.Output(rig.Job{ID: "look", Volume: "v", Script: "echo $(stat -c %u:%g /data /data/f)"}))
	calls := p.Made(strict.Stage, strict.Publish)
	require.Len(t, calls, 2)
	for _, call := range calls {
		request := call.Request.(interface{ GetVolumeCapability() *csi.VolumeCapability })
		require.Equal(t, "71", request.GetVolumeCapability().GetMount().GetVolumeMountGroup())
	}
	p.Clean()
}

func TestAnOwnerStopsAtMountsAndARefusalIsANotice(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v", More: `owner = "70:71"`})
	hold := p.Fault(strict.Fault{RPC: strict.Publish, When: strict.After, Hold: true})
	a.Submit(rig.Job{ID: "db", Volume: "v"})
	p.Reached(hold)
	top := target(t, a)
	require.NoError(t, os.Mkdir(top+"/inner", 0o755))
	require.NoError(t, unix.Mount("none", top+"/inner", "tmpfs", 0, ""))
	require.NoError(t, hold.Clear())
	a.Running("db")
	require.Equal(t, []string{"70:71", "0:0"}, []string{ownerOf(t, top), ownerOf(t, top, "inner")})
	require.NotContains(t, taskEvents(a, "db"), "could not be given")
	require.NoError(t, unix.Unmount(top+"/inner", 0))
	a.Berth("job", "stop", "db")

	a.Create(rig.Volume{ID: "v", More: `owner = "80:81"`})
	hold = p.Fault(strict.Fault{RPC: strict.Publish, When: strict.After, Hold: true})
	a.Submit(rig.Job{ID: "refused", Volume: "v"})
	p.Reached(hold)
	require.NoError(t, unix.Mount("", target(t, a), "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
	require.NoError(t, hold.Clear())
	a.Running("refused")
	require.Contains(t, taskEvents(a, "refused"), "could not be given its owner")
}
