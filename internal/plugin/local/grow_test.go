package local_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/vm"
)

func (v volume) total(path string) int64 {
	v.t.Helper()
	reply, err := v.NodeGetVolumeStats(v.t.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: v.id, VolumePath: v.path(path)})
	require.NoError(v.t, err)
	return reply.GetUsage()[0].GetTotal()
}

func (v volume) expand(least, limit int64) error {
	_, err := v.ControllerExpandVolume(v.t.Context(), &csi.ControllerExpandVolumeRequest{
		VolumeId: v.id, CapacityRange: &csi.CapacityRange{RequiredBytes: least, LimitBytes: limit},
	})
	return err
}

func (v volume) expandAt(path string) error {
	_, err := v.NodeExpandVolume(v.t.Context(), &csi.NodeExpandVolumeRequest{VolumeId: v.id, VolumePath: v.path(path)})
	return err
}

func growsOnline(t *testing.T, c *csi.VolumeCapability, size int64) {
	v := newRig(t).create(c, size)
	v.up()
	require.NoError(t, v.publish("reader", true))
	require.NoError(t, v.expand(3*size, 0))
	require.LessOrEqual(t, v.total("target"), size)
	v.restart()
	for range 2 {
		require.NoError(t, v.expandAt("reader"))
	}
	require.Greater(t, v.total("target"), 2*size)
	if c.GetBlock() != nil {
		require.NoError(t, writeAt(v.path("target"), []byte("end"), 3*size-3))
		requireAt(t, v.path("reader"), "end", 3*size-3)
	}
	requireRefusal(t, v.expand(size, size), codes.OutOfRange, "cannot shrink")
	require.NoError(t, v.unpublish("reader"))
	v.down()
}

func TestOnlineGrowth(t *testing.T) {
	for name, c := range map[string]*csi.VolumeCapability{"xfs": asMount("xfs"), "btrfs": asMount("btrfs"), "block": asBlock()} {
		t.Run(name, func(t *testing.T) {
			sandbox.Parallel(t)
			if sandbox.Enter(t, "mkfs.xfs", "mkfs.btrfs", "losetup") {
				growsOnline(t, c, 300*mib)
			}
		})
	}
}

// Not every host gives root CAP_SYS_RESOURCE.
func TestVMExt4GrowsOnline(t *testing.T) {
	sandbox.Parallel(t)
	if vm.Enter(t) && sandbox.Enter(t, "mkfs.ext4", "losetup") {
		growsOnline(t, asMount("ext4"), 16*mib)
	}
}

func TestExt4GrowsAtItsNextMountWithoutTheCapability(t *testing.T) {
	sandbox.Parallel(t)
	if !sandbox.Enter(t, "mkfs.ext4", "resize2fs", "losetup") {
		return
	}
	// The plugin inherits the bounding set of the thread that starts it.
	runtime.LockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_RESOURCE, 0, 0, 0))
	v := newRig(t).create(asMount(""), 16*mib)
	v.up()
	v.write("kept")
	require.NoError(t, v.expand(48*mib+512, 0))
	requireRefusal(t, v.expandAt("target"), codes.FailedPrecondition, "lacks CAP_SYS_RESOURCE")
	require.Less(t, v.total("target"), int64(16*mib))
	clone := v.staged("clone", asMount(""), 0, fromVolume(v))
	require.Greater(t, clone.total("clone"), int64(32*mib))
	require.NoError(t, clone.unstage())

	v.down()
	v.up()
	require.NoError(t, v.expandAt("target"))
	require.Greater(t, v.total("target"), int64(32*mib))
	requireAt(t, v.path("target/file"), "kept", 0)
	image, err := os.Stat(v.image())
	require.NoError(t, err)
	require.EqualValues(t, 48*mib+512, image.Size())
	v.down()
}

func TestTheRecordOfABlankVolumeKeepsItsFormat(t *testing.T) {
	client, config := serve(t)
	reply, err := client.CreateVolume(t.Context(), createRequest(asBlock(), mib, 0))
	require.NoError(t, err)
	record, err := os.ReadFile(config.Dir + "/volumes/" + reply.GetVolume().GetVolumeId() + "/volume.json")
	require.NoError(t, err)
	require.JSONEq(t, `{"format":1,"name":"data[0]"}`, string(record))
}
