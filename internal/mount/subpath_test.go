package mount_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/test/sandbox"
)

func TestALinkSwappedInAfterTheCheckChangesNothing(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	volume, outside, at := sandbox.Dir(t), sandbox.Dir(t), model.HostPath(sandbox.Dir(t)+"/sub/0")
	require.NoError(t, mount.BindSubPath(t.Context(), model.HostPath(volume), "part", true, at))
	require.NoError(t, os.Rename(volume+"/part", volume+"/moved"))
	require.NoError(t, os.Symlink(outside, volume+"/part"))

	require.NoError(t, os.WriteFile(string(at)+"/f", nil, 0o600))
	require.NoError(t, mount.DropSubPath(at))
	require.NoError(t, mount.DropSubPath(at))
	require.FileExists(t, volume+"/moved/f")
	require.NoFileExists(t, outside+"/f")
	require.ErrorContains(t, mount.BindSubPath(t.Context(), model.HostPath(volume), "part", true, at), "leads out")
}

func TestDroppingASubPathLeavesTheMountsWithinIt(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	volume, at := sandbox.Dir(t), model.HostPath(sandbox.Dir(t)+"/sub/0")
	require.NoError(t, unix.Mount("none", volume, "tmpfs", 0, ""))
	defer unix.Unmount(volume, unix.MNT_DETACH) //nolint:errcheck // The sandbox ends it.
	require.NoError(t, unix.Mount("", volume, "", unix.MS_SHARED, ""))
	require.NoError(t, os.MkdirAll(volume+"/part/inner", 0o755))
	require.NoError(t, unix.Mount("none", volume+"/part/inner", "tmpfs", 0, ""))
	require.NoError(t, os.WriteFile(volume+"/part/inner/f", nil, 0o600))

	require.NoError(t, mount.BindSubPath(t.Context(), model.HostPath(volume), "part", false, at))
	require.FileExists(t, string(at)+"/inner/f")
	require.NoError(t, mount.DropSubPath(at))
	require.NoDirExists(t, string(at))
	require.FileExists(t, volume+"/part/inner/f")
}

func TestALapseUnmountsSubPathsToo(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	target := model.HostPath(sandbox.Dir(t) + "/mount")
	require.NoError(t, os.Mkdir(string(target), 0o755))
	require.NoError(t, unix.Mount("none", string(target), "tmpfs", 0, ""))
	require.NoError(t, mount.BindSubPath(t.Context(), target, "part", true, mount.SubPaths(target)+"/0"))
	require.NoError(t, unix.Unmount(string(target), 0))

	footprint := mount.Footprint{Targets: []model.HostPath{target}}
	require.True(t, footprint.Mounted())
	require.NoError(t, footprint.Unpublish())
	require.False(t, footprint.Mounted())
	require.NoDirExists(t, string(mount.SubPaths(target)))
}
