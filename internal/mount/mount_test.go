package mount

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/sandbox"
)

func run(t *testing.T, command ...string) string {
	out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

func TestTheUUIDIsTheOneThatBlkidReads(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.ext4", "mkfs.xfs", "mkfs.btrfs", "blkid", "mount") {
		return
	}
	for _, fs := range []string{"ext4", "xfs", "btrfs"} {
		image, target := filepath.Join(sandbox.Dir(t), "image"), sandbox.Dir(t)
		run(t, "truncate", "-s", "320M", image)
		run(t, "mkfs."+fs, "-q", image)
		run(t, "mount", "-o", "loop", image, target)
		want := run(t, "blkid", "-p", "-o", "value", "-s", "UUID", image)

		found, err := VerifyFilesystem(t.Context(), model.HostPath(target))
		require.NoError(t, err)
		require.Equal(t, Volume{FSType: fs, UUID: want}, found)
		if fs == "ext4" {
			mounts, err := read("self")
			require.NoError(t, err)
			fromDevice, err := extUUID(mounts.at(target))
			require.NoError(t, err)
			require.Equal(t, want, fromDevice, "the way of kernels before 6.9")
		}
	}
}

func TestAMountThatAnotherHidesIsNotThere(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	parent := sandbox.Dir(t)
	target := filepath.Join(parent, "with space")
	require.NoError(t, os.Mkdir(target, 0o755))
	require.NoError(t, unix.Mount("none", target, "tmpfs", 0, ""))
	_, err := VerifyFilesystem(t.Context(), model.HostPath(target))
	require.NoError(t, err)

	require.NoError(t, unix.Mount("none", parent, "tmpfs", 0, ""))
	require.NoError(t, os.Mkdir(target, 0o755))
	_, err = VerifyFilesystem(t.Context(), model.HostPath(target))
	require.ErrorContains(t, err, "no mount")
}

func TestRemoveTreeFollowsNoLinkAndEntersNoBind(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	precious, tree := sandbox.Dir(t), sandbox.Dir(t)
	require.NoError(t, os.WriteFile(precious+"/f", nil, 0o600))
	require.NoError(t, os.MkdirAll(tree+"/a/bind", 0o755))
	require.NoError(t, os.Symlink(precious, tree+"/link"))
	// A bind within one filesystem has the device number of its parent.
	require.NoError(t, unix.Mount(precious, tree+"/a/bind", "", unix.MS_BIND, ""))
	require.ErrorContains(t, RemoveTree(model.HostPath(tree)), "something is mounted")

	require.NoError(t, unix.Unmount(tree+"/a/bind", 0))
	require.NoError(t, RemoveTree(model.HostPath(tree)))
	require.NoDirExists(t, tree)
	require.FileExists(t, precious+"/f")
}

func TestTheRecentTableIsReadOnlyAfterAChange(t *testing.T) {
	if !sandbox.Enter(t, "unshare", "mount") {
		return
	}
	now := func() table {
		mounts, err := recent()
		require.NoError(t, err)
		return mounts
	}
	dir := sandbox.Dir(t)
	require.Same(t, now()[0], now()[0])
	require.NoError(t, unix.Mount("none", dir, "tmpfs", 0, ""))
	require.Equal(t, "tmpfs", now().at(dir).FSType)
	require.NoError(t, unix.Unmount(dir, 0))
	require.Nil(t, now().at(dir))

	// A plugin mounts in a namespace of its own, from which that propagates.
	require.NoError(t, Share(model.HostPath(dir)))
	inner := filepath.Join(dir, "inner")
	require.NoError(t, os.Mkdir(inner, 0o755))
	require.Nil(t, now().at(inner))
	run(t, "unshare", "--mount", "--propagation=unchanged", "mount", "-t", "tmpfs", "none", inner)
	require.NotNil(t, now().at(inner))
}
