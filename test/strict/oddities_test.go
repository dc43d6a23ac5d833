package strict_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestRocketduck(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Rocketduck())
	r.parameters = map[string]string{"uid": "12", "gid": "34", "mode": "770"}
	r.run(strict.Create, strict.Publish)
	require.Equal(t, "data", r.id)
	require.Equal(t, map[string]string{"mode": "770"}, r.context)
	require.Equal(t, []uint32{0o770, 12, 34}, modeAndOwner(t, r.path("target")))
	r.expect(codes.Unimplemented, r.stage())
	r.refuses(codes.Unknown, "No such file", changed(r.publish(), func(q publishRequest) { q.TargetPath = r.path("missing/target") }))
	r.run(strict.Unpublish, strict.Unpublish)

	// The thread ends with the test, and its children lack what it drops.
	runtime.LockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_ADMIN, 0, 0, 0))
	r.controller = r.start("weak.sock", strict.Controller)
	r.refuses(codes.Unknown, "operation not permitted", r.create())
}

func TestCinder(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Cinder())
	r.useBlock()
	r.refuses(codes.Internal, "0 GiB", changed(r.create(), func(q createRequest) { q.CapacityRange = &csi.CapacityRange{} }))
	made := r.created(changed(r.create(), func(q createRequest) {
		emptyTopology(q)
		q.CapacityRange, q.Parameters = &csi.CapacityRange{RequiredBytes: 1, LimitBytes: 2}, map[string]string{"availability": "far"}
	}))
	require.EqualValues(t, 1<<30, made.GetCapacityBytes())
	require.Equal(t, "far", made.GetAccessibleTopology()[0].GetSegments()[strict.CinderZoneKey])
	require.Contains(t, r.breaches(), "C37 binding")
	require.Nil(t, r.validated(r.validate()).GetConfirmed().GetVolumeCapabilities()[0].GetAccessType())
	shared := r.validate()
	shared.VolumeCapabilities = []*csi.VolumeCapability{mountAs(manyWriters, "")}
	require.Nil(t, r.validated(shared).GetConfirmed())

	require.NoError(t, os.Remove(r.path("staging")))
	r.run(strict.Attach, strict.Publish)
	r.run(strict.Publish, strict.Publish)
	require.Equal(t, 2, r.layers("target"))
	r.expect(codes.Internal, r.on("n2").attach())
	r.expect(codes.Internal, r.unpublish())
	r.run(strict.Unpublish, strict.Unstage)
	require.NoDirExists(t, r.path("staging"))
	r.expect(codes.OK, changed(r.detach(), func(q detachRequest) { q.NodeId = r.node }))
	r.refuses(codes.Internal, "in use", r.delete())
	r.run(strict.Detach, strict.Delete)
	require.Empty(t, r.leaks())

	r.expect(codes.OK, &csi.ListVolumesRequest{})
	r.expect(codes.OK, &csi.ListSnapshotsRequest{})
	require.NotContains(t, r.breaches(), "C5 binding")
	require.NoError(t, r.Configure(strict.Settings{Personality: r.settings.Personality, Health: strict.Unhealthy}))
	require.NoError(t, r.command("unix://"+r.path("late.sock"), strict.Node).Run())
}

func TestEmber(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Ember())
	r.expect(codes.NotFound, r.detach())
	r.expect(codes.NotFound, r.unstage())
	r.expect(codes.InvalidArgument, changed(r.create(), func(q createRequest) { q.VolumeCapabilities[0].AccessMode.Mode = manyWriters }))
	r.expect(codes.OK, changed(r.create(), emptyTopology))
	unknown := r.validate()
	unknown.Parameters = map[string]string{"qos": "gold"}
	require.Nil(t, r.validated(unknown).GetConfirmed())
	require.NotNil(t, r.validated(r.validate()).GetConfirmed())

	btrfs := mountAs(singleWriter, "btrfs")
	r.expect(codes.FailedPrecondition, r.stage())
	r.expect(codes.NotFound, changed(r.attach(), func(q attachRequest) { q.NodeId = r.node }))
	r.expect(codes.InvalidArgument, changed(r.attach(), func(q attachRequest) { q.VolumeCapability = btrfs }))
	r.run(strict.Attach, strict.Attach)
	r.expect(codes.AlreadyExists, changed(r.stage(), func(q stageRequest) { q.VolumeCapability = btrfs }))
	r.expect(codes.InvalidArgument, changed(r.stage(), func(q stageRequest) { q.StagingTargetPath = r.path("missing") }))
	r.capability = mountAs(singleWriter, "ext4")
	r.run(strict.Stage, strict.Publish)
	require.Equal(t, []int{0, 1}, []int{r.layers("staging"), r.layers("staging/stage")})
	r.expect(codes.InvalidArgument, changed(r.publish(), func(q publishRequest) { q.TargetPath = r.path("missing/target") }))
	r.expect(codes.FailedPrecondition, changed(r.publish(), func(q publishRequest) { q.StagingTargetPath += "/" }))
	r.expect(codes.Aborted, r.unstage())
	r.run(strict.Unpublish, strict.Delete)

	r.useBlock()
	r.run(strict.Create, strict.Unpublish)
	require.Equal(t, []string{"attachment", "loop device", "mount", "stage"}, r.leaks())
	r.run(strict.Unstage, strict.Delete)
	require.Empty(t, r.leaks())
}

func TestCernVMFS(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := cernVMFSRig(t)
	offered, err := csi.NewIdentityClient(r.conn).GetPluginCapabilities(t.Context(), &csi.GetPluginCapabilitiesRequest{})
	require.NoError(t, err)
	require.Equal(t, csi.PluginCapability_Service_UNKNOWN, offered.GetCapabilities()[1].GetService().GetType())
	r.refuses(codes.InvalidArgument, "requirements are not supported", changed(r.create(), emptyTopology))
	r.refuses(codes.InvalidArgument, "sources are not supported", changed(r.create(), func(q createRequest) { q.VolumeContentSource = &csi.VolumeContentSource{} }))
	writer := r.validate()
	writer.VolumeCapabilities = []*csi.VolumeCapability{mountAs(singleWriter, "")}
	r.expect(codes.InvalidArgument, writer)

	r.id = "never created"
	r.run(strict.Validate, strict.Publish)
	require.NoDirExists(t, r.path("target/late"))
	require.NoError(t, r.AddRepository(t.Context(), "late", fstest.MapFS{"file": {}}))
	require.Equal(t, 1, r.layers("target/late"))
	r.run(strict.Unpublish, strict.Unpublish)
	require.Zero(t, r.layers("target/late"))
	r.context = map[string]string{"repository": "late"}
	r.run(strict.Publish, strict.Publish)
	require.FileExists(t, r.path("target/file"))

	out, err := r.command("unix://csi/csi.sock", strict.Controller).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "no absolute path")
}

func TestBeeGFS(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := beeGFSRig(t, "/", sandbox.Dir(t))
	r.expect(codes.InvalidArgument, changed(r.create(), func(q createRequest) { q.Parameters["csi.storage.k8s.io/pv/name"] = "x" }))
	r.expect(codes.InvalidArgument, changed(r.create(), func(q createRequest) { delete(q.Parameters, "volDirBasePath") }))
	r.parameters["permissions/mode"] = "0750"
	require.Zero(t, r.created(r.create()).GetCapacityBytes())
	r.run(strict.Create, strict.Publish)
	require.Equal(t, "beegfs://mgmt.test/base/data", r.id)
	require.Equal(t, []uint32{0o750, 0, 0}, modeAndOwner(t, r.path("target")))
	require.Equal(t, []int{0, 1}, []int{r.layers("staging"), r.layers("staging/mount")})
	conf, err := os.ReadFile(r.path("staging/beegfs-client.conf"))
	require.NoError(t, err)
	require.Equal(t, "connTimeout = 7\nsysMgmtdHost = mgmt.test\n", string(conf))

	r.refuses(codes.Internal, "bound elsewhere", r.unstage())
	require.NoError(t, os.WriteFile(r.path("staging/not the plugin's"), nil, 0o644))
	r.run(strict.Unpublish, strict.Unstage)
	require.NoError(t, os.Remove(r.path("staging")))
	r.expect(codes.Internal, r.unstage())
	r.expect(codes.Internal, r.stage())

	// This host has none of the plugin's paths.
	apart := beeGFSRig(t, sandbox.Dir(t), sandbox.Dir(t))
	apart.refuses(codes.Internal, "Failed to load map file", apart.create())
	require.NoError(t, apart.Seed(strict.Volume{ID: apart.id}))
	apart.refuses(codes.Internal, "Failed to load map file", apart.stage())

	r.flags = append(r.flags, "-connauth-path", r.path("missing"))
	require.Error(t, r.command("unix://"+r.path("late.sock"), strict.Node).Run())
}

func TestJuiceFS(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := juiceFSRig(t)
	r.expect(codes.InvalidArgument, changed(r.create(), func(q createRequest) { q.VolumeCapabilities[0].AccessMode.Mode = manyReaders }))
	r.run(strict.Create, strict.Validate)
	r.refuses(codes.Internal, "secret", changed(r.publish(), func(q publishRequest) { q.Secrets = nil }))
	r.expect(codes.Internal, changed(r.publish(), func(q publishRequest) { q.TargetPath = r.path(".hidden") }))
	r.run(strict.Publish, strict.Publish)
	require.NoError(t, os.WriteFile(r.path("target/file"), nil, 0o644))

	calls, err := r.Calls(strict.Publish)
	require.NoError(t, err)
	require.NoError(t, r.Kill(t.Context(), calls[0].Process))
	require.Eventually(t, func() bool {
		return errors.Is(unix.Statfs(r.path("target"), new(unix.Statfs_t)), unix.ENOTCONN)
	}, time.Minute, time.Millisecond)
	r.conn = r.start("again.sock", strict.Monolith)
	r.controller = r.conn
	r.expect(codes.NotFound, r.validate())
	r.refuses(codes.Internal, "not connected", r.publish())
	r.run(strict.Unpublish, strict.Unpublish)
	require.DirExists(t, r.path("target"))
	r.run(strict.Publish, strict.Publish)
	require.FileExists(t, r.path("target/file"))
	r.run(strict.Unpublish, strict.Unpublish)

	r.expect(codes.OK, changed(r.publish(), func(q publishRequest) { q.VolumeContext, q.Readonly = nil, true }))
	exposed, err := filepath.Glob(r.path("target/*/files/file"))
	require.NoError(t, err)
	require.Len(t, exposed, 1)
	require.ErrorIs(t, os.Remove(exposed[0]), unix.EROFS)
	r.run(strict.Unpublish, strict.Delete)
	require.FileExists(t, filepath.Join(r.Files(r.id), "file"))

	r.expect(codes.Unavailable, &csi.CreateSnapshotRequest{Name: "copy", SourceVolumeId: r.id})
	t.Setenv("POD_NAME", "")
	require.NoError(t, r.command("unix://"+r.path("late.sock"), strict.Node).Run())
}
