package nfs_test

import (
	"os"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/vm"
)

func keepsData(t *testing.T, server *vm.NFS, vers string) {
	r := newRig(t, server.Export("no_root_squash"), vers)
	v, other := r.create("data[0]", nil), r.create("data[1]", nil)
	require.NoError(t, v.publish("a", false))
	require.NoError(t, other.publish("b", false))
	require.Contains(t, r.optionsAt("a"), map[string]string{"vers=3": "vers=3", "vers=4": "vers=4.2"}[vers])
	require.Contains(t, r.optionsAt("a"), "hard")
	write(t, r.path("a/file"), "kept")
	requireContent(t, r.onServer(v.id, "file"), "kept")
	requireOnly(t, r.path("b"))
	stats, err := v.stats("a")
	require.NoError(t, err)
	var export unix.Statfs_t
	require.NoError(t, unix.Statfs(r.onServer(), &export))
	// The client counts in blocks of up to 1 MiB.
	require.InDelta(t, int64(export.Blocks)*export.Bsize, stats.GetUsage()[0].GetTotal(), 1<<20)
	_, err = v.stats("b")
	requireRefusal(t, err, codes.NotFound, "not published at")
	requireRefusal(t, other.publish("a", false), codes.AlreadyExists, "another volume")
	requireRefusal(t, v.publish("a", true), codes.AlreadyExists, "other options")

	open, err := os.Open(r.path("a/file"))
	require.NoError(t, err)
	require.ErrorContains(t, v.unpublish("a"), "busy")
	require.NoError(t, open.Close())
	require.NoError(t, v.unpublish("a"))
	require.NoDirExists(t, r.path("a"))
	require.NoError(t, v.publish("c", false))
	requireContent(t, r.path("c/file"), "kept")
}

func flushesAtUnpublish(t *testing.T, server *vm.NFS, vers string) {
	v := newRig(t, server.Export("no_root_squash"), vers).create("data", nil)
	require.NoError(t, v.publish("target", false))
	write(t, v.path("target/file"), "old")
	prepareCachedWrite(t, v.path("target/file"), "new")()
	requireContent(t, v.onServer(v.id, "file"), "old")
	require.NoError(t, v.unpublish("target"))
	requireContent(t, v.onServer(v.id, "file"), "new")
}

func honoursAccessModes(t *testing.T, server *vm.NFS, vers string) {
	v := newRig(t, server.Export("no_root_squash"), vers).create("data", nil)
	for mode, want := range map[csi.VolumeCapability_AccessMode_Mode]error{
		csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER:       nil,
		csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY:  unix.EROFS,
		csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:   unix.EROFS,
		csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER: nil,
		csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:  nil,
	} {
		c := capability("rw")
		c.AccessMode.Mode = mode
		require.NoError(t, v.as(c).publish(mode.String(), false))
		require.ErrorIs(t, os.WriteFile(v.path(mode.String(), "file"), nil, 0o644), want, mode)
	}
	require.NoError(t, v.publish("reader", true))
	require.ErrorIs(t, os.WriteFile(v.path("reader/file"), nil, 0o644), unix.EROFS)
}

func honoursMountFlags(t *testing.T, server *vm.NFS, vers string) {
	v := newRig(t, server.Export("no_root_squash"), vers+",nosuid,noexec,rsize=8192").create("data", nil)
	require.NoError(t, v.as(capability("exec,noatime", "wsize=16384", "soft", "sync", "_netdev")).publish("a", false))
	require.Subset(t, v.optionsAt("a"), []string{"nosuid", "noatime", "rsize=8192", "wsize=16384", "soft", "sync"})
	require.NotContains(t, v.optionsAt("a"), "noexec")
	require.NoError(t, v.as(capability("nfsvers=4.1")).publish("b", false))
	require.Subset(t, v.optionsAt("b"), []string{"vers=4.1", "noexec", "hard"})

	err := v.as(capability("noatime", "password=hunter2")).publish("c", false)
	requireRefusal(t, err, codes.InvalidArgument, "mount flag number 2")
	require.NoDirExists(t, v.path("c"))
	log := v.kill()
	require.Contains(t, log, "mount flag number 2")
	require.NotRegexp(t, "hunter2|password|16384", log+err.Error())
}

func negotiates(t *testing.T, server *vm.NFS, _ string) {
	export := server.Export("no_root_squash")
	v := newRig(t, export, "").create("data", nil)
	require.NoError(t, v.publish("a", false))
	require.Contains(t, v.optionsAt("a"), "vers=4.2")

	// Only version 3 knows the export by its path on the server's disk.
	export.Source = vm.NFSHost + ":" + export.Dir
	v = newRig(t, export, "").volume(v.id)
	require.NoError(t, v.publish("a", false))
	require.Subset(t, v.optionsAt("a"), []string{"vers=3", "nolock"})
	require.NoError(t, v.as(capability("lock")).publish("b", false))
	require.NotContains(t, v.optionsAt("b"), "nolock")
}

func repeatsAfterAKill(t *testing.T, server *vm.NFS, vers string) {
	v := newRig(t, server.Export("no_root_squash"), vers).create("data", nil)
	// This is what a create leaves when it is killed just before its last step.
	require.NoError(t, os.Rename(v.onServer(v.id), v.onServer("."+v.id+".new")))
	require.Equal(t, v.id, v.create("data", nil).id)
	requireOnly(t, v.onServer(), ".berth", v.id)

	require.NoError(t, v.publish("target", false))
	v.kill()
	write(t, v.path("target/file"), "written without a plugin")
	v.start()
	require.Equal(t, v.id, v.create("data", nil).id)
	first := v.mountAt("target").ID
	require.NoError(t, v.publish("target", false))
	require.Equal(t, first, v.mountAt("target").ID)
	requireContent(t, v.onServer(v.id, "file"), "written without a plugin")
	requireRefusal(t, v.delete(), codes.FailedPrecondition, "in use")

	for range 2 {
		v.restart()
		require.NoError(t, v.unpublish("target"))
		require.NoError(t, v.delete())
	}
	require.NoDirExists(t, v.path("target"))
	requireOnly(t, v.onServer(), ".berth")
}
