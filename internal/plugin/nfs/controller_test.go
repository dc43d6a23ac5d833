package nfs_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/vm"
)

const nobody = 65534

func requireOwnerAndMode(t *testing.T, path string, uid, gid, mode uint32) {
	t.Helper()
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(path, &stat))
	require.Equal(t, []uint32{uid, gid, mode}, []uint32{stat.Uid, stat.Gid, stat.Mode &^ unix.S_IFMT})
}

func setsOwnerAndMode(t *testing.T, server *vm.NFS, vers string) {
	r := newRig(t, server.Export("no_root_squash"), vers)
	requireOwnerAndMode(t, r.onServer(r.create("plain", nil).id), 0, 0, 0o755)
	p := parameters{"uid": "1500", "gid": "1600", "mode": "2770"}
	v := r.create("owned", p)
	requireOwnerAndMode(t, r.onServer(v.id), 1500, 1600, 0o2770)

	// A repeated create leaves alone what the volume's user has changed since.
	require.NoError(t, os.Chmod(r.onServer(v.id), 0o700))
	r.create("owned", p)
	requireOwnerAndMode(t, r.onServer(v.id), 1500, 1600, 0o700)
	_, err := r.tryCreate("owned", nil)
	requireRefusal(t, err, codes.AlreadyExists, "other parameters")
}

func explainsRootSquash(t *testing.T, server *vm.NFS, vers string) {
	r := newRig(t, server.Export("root_squash"), vers)
	_, err := r.tryCreate("data", nil)
	requireRefusal(t, err, codes.PermissionDenied, "no_root_squash")
	require.NoError(t, os.Chown(r.onServer(), nobody, nobody))
	_, err = r.tryCreate("data", parameters{"uid": "1500"})
	requireRefusal(t, err, codes.PermissionDenied, "set its owner")
	requireOnly(t, r.onServer())

	v := r.create("data", parameters{"mode": "777"})
	requireOwnerAndMode(t, r.onServer(v.id), nobody, nobody, 0o777)
	require.NoError(t, v.publish("target", false))
	write(t, r.path("target/file"), "squashed")
	require.NoError(t, v.unpublish("target"))

	write(t, r.onServer(v.id, "private/file"), "a user's")
	require.NoError(t, os.Chown(r.onServer(v.id, "private"), 1500, 1500))
	requireRefusal(t, v.delete(), codes.PermissionDenied, v.id+"/private/file")
	require.NoError(t, os.RemoveAll(r.onServer(v.id, "private")))
	require.NoError(t, v.delete())
	requireOnly(t, r.onServer(), ".berth")
}

func retains(t *testing.T, server *vm.NFS, vers string) {
	r := newRig(t, server.Export("no_root_squash"), vers)
	v := r.create("data", parameters{"on_delete": "retain"})
	write(t, r.onServer(v.id, "file"), "kept")
	for range 2 {
		require.NoError(t, v.delete())
		requireContent(t, r.onServer(v.id, "file"), "kept")
	}

	require.Equal(t, v.id, r.create("data", nil).id)
	requireContent(t, r.onServer(v.id, "file"), "kept")
	require.NoError(t, v.delete())
	require.NoDirExists(t, r.onServer(v.id))
}

func servesAForeignDirectory(t *testing.T, server *vm.NFS, vers string) {
	v := newRig(t, server.Export("no_root_squash"), vers).volume("old photos_1.0")
	requireRefusal(t, v.validate(), codes.NotFound, "no directory")
	write(t, v.onServer(v.id, "file"), "older than the plugin")
	require.NoError(t, v.validate())
	for range 2 {
		require.NoError(t, v.publish("target", false))
	}
	requireContent(t, v.path("target/file"), "older than the plugin")
	require.NoError(t, v.unpublish("target"))
	require.NoError(t, v.delete())
	require.FileExists(t, v.onServer(v.id, "file"))
}

func confinesIDs(t *testing.T, server *vm.NFS, vers string) {
	export := server.Export("no_root_squash")
	outside := export.Dir + "/outside/file"
	write(t, outside, "not a volume")
	export.Dir, export.Source = export.Dir+"/volumes", export.Source+"/volumes"
	require.NoError(t, os.Mkdir(export.Dir, 0o755))
	require.NoError(t, os.Symlink("../outside", export.Dir+"/link"))

	r := newRig(t, export, vers)
	v := r.create("../outside", nil)
	for _, id := range []string{".", "..", "../outside", "/", ".berth", "link", v.id + "/", v.id + "/../../outside"} {
		requireRefusal(t, r.volume(id).publish("target", false), codes.NotFound, "no directory")
		require.NoError(t, r.volume(id).delete())
	}
	require.FileExists(t, outside)
	requireOnly(t, r.onServer(), ".berth", "link", v.id)
	require.NoError(t, v.publish("target", false))
	requireOnly(t, r.path("target"))
}

func deletesOnlyTheVolume(t *testing.T, server *vm.NFS, vers string) {
	r := newRig(t, server.Export("no_root_squash", "crossmnt"), vers)
	v, neighbour := r.create("data", nil), r.create("neighbour", nil)
	write(t, r.onServer(neighbour.id, "file"), "next door")
	write(t, r.onServer(v.id, "deep/down/file"), "doomed")
	require.NoError(t, os.Symlink("../"+neighbour.id, r.onServer(v.id, "link")))

	mounted, disk := r.onServer(v.id, "mounted"), server.Export("no_root_squash")
	require.NoError(t, os.Mkdir(mounted, 0o755))
	require.NoError(t, unix.Mount(disk.Dir, mounted, "", unix.MS_BIND, ""))
	write(t, mounted+"/file", "on another disk")
	requireRefusal(t, v.delete(), codes.FailedPrecondition, v.id+"/mounted")
	require.FileExists(t, mounted+"/file")

	require.NoError(t, unix.Unmount(mounted, unix.MNT_DETACH))
	require.NoError(t, v.delete())
	requireOnly(t, r.onServer(), ".berth", neighbour.id)
	requireContent(t, r.onServer(neighbour.id, "file"), "next door")
}
