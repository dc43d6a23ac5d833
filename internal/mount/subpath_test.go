package mount_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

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
