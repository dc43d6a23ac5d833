package strict_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const (
	singleWriter   = csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
	manyReaders    = csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	oneWritingNode = csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER
	manyWriters    = csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
)

var password = map[string]string{"password": "hunter2"}

func TestCorrectUseIsNotFlagged(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.ext4", "mount") {
		return
	}
	for name, s := range map[string]strict.Settings{
		"default":               {},
		"publish only":          {NoAttach: true, NoStage: true},
		"demanding":             {Secrets: password, SameCapability: true, MaxVolumes: 1},
		"file system":           {Filesystems: true},
		"file system, unstaged": {Filesystems: true, NoStage: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, s)
			r.run(strict.Create, strict.Validate)
			r.run(strict.Unpublish, strict.Detach)
			r.run(strict.Create, strict.Publish)
			r.run(strict.Create, strict.Publish)
			require.NoError(t, os.WriteFile(r.path("target/file"), nil, 0o644))
			require.Subset(t, r.leaks(), []string{"publication", "mount"})
			r.run(strict.Unpublish, strict.Detach)
			r.run(strict.Unpublish, strict.Detach)
			require.NoDirExists(t, r.path("target"))

			other := r.on("n2")
			other.run(strict.Attach, strict.Stage)
			reader := other.publish()
			reader.Readonly = true
			other.expect(codes.OK, reader)
			require.FileExists(t, other.path("target/file"))
			require.ErrorIs(t, os.WriteFile(other.path("target/file"), nil, 0o644), unix.EROFS)
			other.run(strict.Unpublish, strict.Delete)
			require.NoError(t, r.Verify())
		})
	}
}

func TestGivingUpOnANodeIsNotFlagged(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	r.run(strict.Create, strict.Publish)
	fence := r.detach()
	fence.Reason = csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE
	r.expect(codes.OK, fence)
	r.on("n2").run(strict.Attach, strict.Detach)
	require.Equal(t, []string{"mount", "mount"}, r.leaks())
	r.run(strict.Unpublish, strict.Delete)
	require.NoError(t, r.Verify())
}

func TestBlockVolume(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	r.capability.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
	r.run(strict.Create, strict.Publish)
	r.run(strict.Attach, strict.Publish)
	info, err := os.Stat(r.path("target"))
	require.NoError(t, err)
	require.Equal(t, os.ModeDevice, info.Mode().Type())
	require.Equal(t, []string{"attachment", "loop device", "mount", "publication", "stage"}, r.leaks())
	r.run(strict.Unpublish, strict.Detach)
	require.NoError(t, r.Verify())
}

func TestSeedAndReformat(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.btrfs", "blkid", "mount") {
		return
	}
	r := newRig(t, strict.Settings{})
	r.id, r.capability = "old disk", mountAs(singleWriter, "btrfs", "noatime")
	require.NoError(t, r.Seed(strict.Volume{ID: r.id, FSType: "btrfs"}))
	uuid := func() string {
		out, err := exec.Command("blkid", "-p", "-o", "value", "-s", "UUID", r.Image(r.id)).Output()
		require.NoError(t, err)
		return string(out)
	}
	first := uuid()
	r.run(strict.Validate, strict.Publish)
	var fs unix.Statfs_t
	require.NoError(t, unix.Statfs(r.path("target"), &fs))
	require.EqualValues(t, unix.BTRFS_SUPER_MAGIC, fs.Type)
	require.NotZero(t, fs.Flags&unix.ST_NOATIME)
	require.ErrorContains(t, r.Reformat(r.id, "btrfs"), "mounted")
	r.run(strict.Unpublish, strict.Detach)
	require.NoError(t, r.Verify())

	require.Equal(t, first, uuid())
	require.NoError(t, r.Reformat(r.id, "btrfs"))
	require.NotEqual(t, first, uuid())
}

func TestSettingsShapeAnswers(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	r.capability = mountAs(singleWriter, "xfs", "key=sesame")
	r.run(strict.Create, strict.Publish)
	require.NoError(t, os.WriteFile(r.path("target/file"), nil, 0o644))
	require.FileExists(t, filepath.Join(r.Files(r.id), "file"))
	controller, identity := csi.NewControllerClient(r.controller), csi.NewIdentityClient(r.conn)
	validate := func(s strict.Settings) (*csi.ValidateVolumeCapabilitiesResponse, error) {
		require.NoError(t, r.Configure(s))
		r.settings = s
		return controller.ValidateVolumeCapabilities(t.Context(), r.validate())
	}

	reply, _ := validate(strict.Settings{})
	require.Equal(t, "xfs", reply.GetConfirmed().GetVolumeCapabilities()[0].GetMount().GetFsType())
	reply, _ = validate(strict.Settings{Validate: strict.ConfirmAccessMode})
	require.Nil(t, reply.GetConfirmed().GetVolumeCapabilities()[0].GetAccessType())
	reply, _ = validate(strict.Settings{Validate: strict.ConfirmNothing})
	require.Equal(t, strict.UnconfirmedMessage, reply.GetMessage())
	_, err := validate(strict.Settings{Validate: strict.DenyVolume, Secrets: password, EchoSecrets: true})
	require.Equal(t, codes.NotFound, status.Code(err))
	require.Regexp(t, "hunter2.*sesame", err.Error())

	require.NoError(t, r.Configure(strict.Settings{Health: strict.Unhealthy}))
	_, err = identity.Probe(t.Context(), &csi.ProbeRequest{})
	require.Equal(t, codes.FailedPrecondition, status.Code(err))
	require.NoError(t, r.Configure(strict.Settings{Health: strict.NotReady, Topology: true, MaxVolumes: 1, NoCreate: true, PublishReadOnly: true}))
	probe, _ := identity.Probe(t.Context(), &csi.ProbeRequest{})
	require.True(t, probe.GetReady() != nil && !probe.GetReady().GetValue())
	info, _ := csi.NewNodeClient(r.conn).NodeGetInfo(t.Context(), &csi.NodeGetInfoRequest{})
	require.Equal(t, "n1", info.GetAccessibleTopology().GetSegments()[strict.TopologyKey])
	offered, _ := controller.ControllerGetCapabilities(t.Context(), &csi.ControllerGetCapabilitiesRequest{})
	require.Regexp(t, `^\S+PUBLISH_UNPUBLISH_VOLUME\S+ +\S+PUBLISH_READONLY\S+$`, offered.String())

	r.id, r.context = "second", nil
	require.NoError(t, r.Seed(strict.Volume{ID: r.id}))
	r.expect(codes.ResourceExhausted, r.attach())
	require.Empty(t, r.breaches())
}
