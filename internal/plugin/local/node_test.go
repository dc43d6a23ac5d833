package local_test

import (
	"os"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
)

func mountAt(t *testing.T, path string) *mountinfo.Info {
	t.Helper()
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path, false })
	require.NoError(t, err)
	require.Len(t, mounts, 1)
	return mounts[0]
}

func TestFilesystemKeepsDataAndEnforcesSize(t *testing.T) {
	for fsType, size := range map[string]int64{"ext4": 8 * mib, "xfs": 300 * mib, "btrfs": 128 * mib} {
		t.Run(fsType, func(t *testing.T) {
			if !sandbox.Enter(t, "mkfs."+fsType, "losetup") {
				return
			}
			v := newRig(t).create(asMount(fsType), 1)
			v.up()
			require.Equal(t, fsType, mountAt(t, v.path("target")).FSType)
			require.NoError(t, os.WriteFile(v.path("target/kept"), []byte("kept"), 0o644))

			big, err := os.Create(v.path("target/big"))
			require.NoError(t, err)
			require.NoError(t, unix.Fallocate(int(big.Fd()), 0, 0, size/8))
			require.ErrorIs(t, unix.Fallocate(int(big.Fd()), 0, 0, size), unix.ENOSPC)
			require.NoError(t, big.Close())
			v.down()

			v = v.as(asMount(""))
			v.up()
			v.up()
			requireAt(t, v.path("target/kept"), "kept", 0)
			v.down()
			require.NoError(t, v.delete())
			require.NoFileExists(t, v.image())
		})
	}
}

func TestBlockKeepsDataAndEnforcesSize(t *testing.T) {
	if !sandbox.Enter(t, "losetup") {
		return
	}
	v := newRig(t).create(asBlock(), 2*mib)
	v.up()
	require.NoError(t, writeAt(v.path("target"), []byte("kept"), 2*mib-4))
	require.ErrorIs(t, writeAt(v.path("target"), []byte("x"), 2*mib), unix.ENOSPC)
	requireRefusal(t, v.unstage(), codes.FailedPrecondition, "still published")
	v.down()

	v.up()
	requireAt(t, v.path("target"), "kept", 2*mib-4)
	v.down()
}

func TestReadOnlyFilesystem(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
		return
	}
	v := newRig(t).create(asMount(""), 8*mib)
	reader := asMount("")
	reader.AccessMode.Mode = csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	v.up()
	require.NoError(t, v.publish("by-flag", true))
	require.NoError(t, v.as(reader).publish("by-mode", false))
	requireRefusal(t, v.publish("by-flag", false), codes.AlreadyExists, "other options")

	require.NoError(t, os.WriteFile(v.path("target/file"), []byte("seen"), 0o644))
	for _, target := range []string{"by-flag", "by-mode"} {
		requireAt(t, v.path(target, "file"), "seen", 0)
		require.ErrorIs(t, writeAt(v.path(target, "file"), []byte("x"), 0), unix.EROFS)
		require.NoError(t, v.unpublish(target))
	}
	v.down()
}

func TestReadOnlyBlock(t *testing.T) {
	if !sandbox.Enter(t, "losetup") {
		return
	}
	v := newRig(t).create(asBlock(), mib)
	v.up()
	for range 2 {
		require.NoError(t, v.publish("reader", true))
	}
	require.Len(t, v.loops(), 2)
	requireRefusal(t, v.publish("reader", false), codes.AlreadyExists, "other options")

	require.NoError(t, writeAt(v.path("target"), []byte("seen"), 0))
	require.ErrorIs(t, writeAt(v.path("reader"), []byte("x"), 0), unix.EPERM)
	requireAt(t, v.path("reader"), "seen", 0)
	require.NoError(t, v.unpublish("reader"))
	v.down()
}

func TestMountFlagsTakeEffectAndStaySecret(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
		return
	}
	v := newRig(t).create(asMount("", "noatime", "noexec,commit=4321"), 8*mib)
	v.up()
	m := mountAt(t, v.path("target"))
	require.Contains(t, m.Options, "noexec,noatime")
	require.Contains(t, m.VFSOptions, "commit=4321")
	v.down()

	err := v.as(asMount("", "password=hunter2")).stage()
	requireRefusal(t, err, codes.InvalidArgument, "refused a mount flag")
	require.NotContains(t, err.Error(), "hunter2")
	requireRefusal(t, v.as(asMount("", "remount")).stage(), codes.InvalidArgument, "flag number 1")
	v.requireNoLoops()

	log := v.kill()
	require.Contains(t, log, "refused a mount flag")
	require.NotRegexp(t, "hunter2|commit=", log)
}

func TestFormatsOnlyWhatIsBlank(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
		return
	}
	const offset = 200 * mib
	block := newRig(t).create(asBlock(), 300*mib)
	v := block.as(asMount("ext4"))

	block.up()
	device, err := os.OpenFile(v.path("target"), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = device.WriteAt([]byte("raw"), offset)
	require.NoError(t, err)
	requireRefusal(t, v.stage(), codes.FailedPrecondition, "volume "+v.id)
	require.NoError(t, device.Close())
	block.down()

	requireRefusal(t, v.stage(), codes.FailedPrecondition, "will not be formatted")
	requireAt(t, v.image(), "raw", offset)

	require.NoError(t, writeAt(v.image(), make([]byte, 3), offset))
	v.up()
	require.NoError(t, os.WriteFile(v.path("target/kept"), []byte("kept"), 0o644))
	requireRefusal(t, block.stage(), codes.FailedPrecondition, "in use as a file system")
	v.down()

	requireRefusal(t, v.as(asMount("xfs")).stage(), codes.FailedPrecondition, "holds ext4, not xfs")
	v.up()
	requireAt(t, v.path("target/kept"), "kept", 0)
	v.down()
}

func TestPublishNeedsAStage(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.ext4", "losetup") {
		return
	}
	v := newRig(t).create(asMount(""), 8*mib)
	for _, v := range []volume{v, v.as(asBlock())} {
		requireRefusal(t, v.publish("target", false), codes.FailedPrecondition, "not been staged")
		v.up()
		v.down()
	}
}
