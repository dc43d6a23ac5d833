package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/vm"
)

// archiveVar hands the archive to the sandbox or the guest, which need not build it again.
const archiveVar = "BERTH_TEST_IMAGE"

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// prepare builds the archive, unless the process that started this one has.
func prepare(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out tests that build the binary")
	}
	if os.Getenv(archiveVar) != "" {
		return
	}
	sandbox.Need(t, "mkfs.ext4", "mkfs.xfs", "mkfs.btrfs")
	archive := filepath.Join(t.TempDir(), "berth-csi.tar")
	tag, err := build(rig.Binary("berth"), archive)
	require.NoError(t, err)
	require.Regexp(t, `^berth-csi:\d+\.\d+\.\d+`, tag)
	t.Setenv(archiveVar, archive)
}

func TestTheSameFilesGiveTheSameArchive(t *testing.T) {
	prepare(t)
	again := filepath.Join(t.TempDir(), "again.tar")
	_, err := build(rig.Binary("berth"), again)
	require.NoError(t, err)
	first, err := os.ReadFile(os.Getenv(archiveVar))
	require.NoError(t, err)
	second, err := os.ReadFile(again)
	require.NoError(t, err)
	require.True(t, bytes.Equal(first, second))
}

func TestLocalRunsFromTheImage(t *testing.T) {
	prepare(t)
	if !sandbox.Enter(t, engines.Tools...) {
		return
	}
	// This is the part of privileged mode that loop devices need. Not every machine allows the whole.
	p := startPlugin(t, container.HostConfig{
		CapAdd: []string{"SYS_ADMIN"}, SecurityOpt: []string{"apparmor=unconfined"}, Binds: []string{"/dev:/dev"},
		Resources: container.Resources{DeviceCgroupRules: []string{"b 7:* rwm", "c 10:237 rwm"}},
	}, "local", "-dir", "/csi/data")

	for _, fsType := range []string{"ext4", "xfs", "btrfs"} {
		id, staging := p.create(fsType), filepath.Join(p.dir, fsType)
		require.NoError(t, os.Mkdir(staging, 0o755))
		_, err := p.NodeStageVolume(t.Context(), &csi.NodeStageVolumeRequest{
			VolumeId: id, StagingTargetPath: "/csi/" + fsType, VolumeCapability: capability(fsType),
		})
		require.NoError(t, err)
		requireMount(t, staging, fsType)
		_, err = p.NodeUnstageVolume(t.Context(), &csi.NodeUnstageVolumeRequest{VolumeId: id, StagingTargetPath: "/csi/" + fsType})
		require.NoError(t, err)
	}
}

func TestVMNFSRunsFromTheImage(t *testing.T) {
	vm.Need(t)
	prepare(t)
	if !vm.Enter(t) || !sandbox.Enter(t, engines.Tools...) {
		return
	}
	export := vm.StartNFS(t).Export("no_root_squash")
	p := startPlugin(t, container.HostConfig{Privileged: true}, "nfs", "-server", export.Source, "-on-delete", "retain")
	id := p.create("")
	_, err := p.NodePublishVolume(t.Context(), &csi.NodePublishVolumeRequest{VolumeId: id, TargetPath: "/csi/target", VolumeCapability: capability("")})
	require.NoError(t, err)
	requireMount(t, p.dir+"/target", "nfs4")
	require.NoError(t, os.WriteFile(p.dir+"/target/file", nil, 0o644))

	_, err = p.NodeUnpublishVolume(t.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: id, TargetPath: "/csi/target"})
	require.NoError(t, err)
	_, err = p.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: id})
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(export.Dir, id, "file"))
}

// plugin is a container of the image, which has dir at /csi.
type plugin struct {
	csi.ControllerClient
	csi.NodeClient
	t   *testing.T
	dir string
}

func startPlugin(t *testing.T, host container.HostConfig, args ...string) plugin {
	docker, dir := engines.Start(t).Client, sandbox.Dir(t)
	host.NetworkMode, host.Binds = "host", append(host.Binds, dir+":/csi:rshared")
	created, err := docker.ContainerCreate(t.Context(), client.ContainerCreateOptions{
		HostConfig: &host,
		Config: &container.Config{
			Image: load(t, docker), Cmd: slices.Concat([]string{"csi"}, args), Env: []string{"CSI_ENDPOINT=unix:///csi/csi.sock"},
		},
	})
	require.NoError(t, err)
	_, err = docker.ContainerStart(t.Context(), created.ID, client.ContainerStartOptions{})
	require.NoError(t, err)

	conn, err := grpc.NewClient("unix://"+dir+"/csi.sock", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: time.Minute}))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = csi.NewIdentityClient(conn).Probe(ctx, &csi.ProbeRequest{}, grpc.WaitForReady(true))
	require.NoError(t, err)
	return plugin{csi.NewControllerClient(conn), csi.NewNodeClient(conn), t, dir}
}

// load returns the name under which Docker should now have the image.
func load(t *testing.T, docker *client.Client) string {
	archive, err := os.Open(os.Getenv(archiveVar))
	require.NoError(t, err)
	defer archive.Close()
	reply, err := docker.ImageLoad(t.Context(), archive)
	require.NoError(t, err)
	defer reply.Close()
	said, err := io.ReadAll(reply)
	require.NoError(t, err)
	version, err := versionOf(rig.Binary("berth"))
	require.NoError(t, err)
	require.Contains(t, string(said), "Loaded image: berth-csi:"+version)
	return "berth-csi:" + version
}

func capability(fsType string) *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: fsType}},
	}
}

func (p plugin) create(fsType string) (id string) {
	reply, err := p.CreateVolume(p.t.Context(), &csi.CreateVolumeRequest{
		Name: "data" + fsType, VolumeCapabilities: []*csi.VolumeCapability{capability(fsType)}, CapacityRange: &csi.CapacityRange{RequiredBytes: 1},
	})
	require.NoError(p.t, err)
	return reply.GetVolume().GetVolumeId()
}

// requireMount looks from outside the container.
func requireMount(t *testing.T, path, fsType string) {
	t.Helper()
	m, err := mountpoint.At(path)
	require.NoError(t, err)
	require.NotNil(t, m)
	require.Equal(t, fsType, m.FSType)
}
