package local_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-project/berth/internal/plugin/local"
	"github.com/berth-project/berth/test/sandbox"
)

// serve runs the plugin in this process, which is enough for calls that mount nothing.
func serve(t *testing.T) (csi.ControllerClient, local.Config) {
	dir := sandbox.Dir(t)
	config := local.Config{Endpoint: "unix://" + dir + "/csi.sock", Dir: dir, NodeID: "node-1"}
	done := make(chan error)
	go func() { done <- local.Serve(t.Context(), config) }()
	conn, err := grpc.NewClient(config.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, conn.Close())
		require.NoError(t, <-done)
		require.NoError(t, os.RemoveAll(dir))
	})
	return csi.NewControllerClient(conn), config
}

func TestSizes(t *testing.T) {
	sandbox.Need(t, "mkfs.ext4")
	client, _ := serve(t)
	for name, c := range map[string]struct{ least, limit, want int64 }{
		"default":            {0, 0, 1024 * mib},
		"limit only":         {0, 20*mib + 1, 20 * mib},
		"below the minimum":  {1_000_000, 0, 8 * mib},
		"rounded to sectors": {10_000_000, 0, 10_000_384},
		"exact":              {1_000_000_000, 1_000_000_000, 1_000_000_000},
	} {
		req := createRequest(asMount(""), c.least, c.limit)
		req.Name = name
		reply, err := client.CreateVolume(t.Context(), req)
		require.NoError(t, err, name)
		require.Equal(t, c.want, reply.GetVolume().GetCapacityBytes(), name)
		require.Equal(t, map[string]string{"local.csi.berth/node": "node-1"}, reply.GetVolume().GetAccessibleTopology()[0].GetSegments())
	}
}

func TestCreateRefusals(t *testing.T) {
	client, config := serve(t)
	withParameter, elsewhere := createRequest(asBlock(), 0, 0), createRequest(asBlock(), 0, 0)
	withParameter.Parameters = map[string]string{"speed": "fast"}
	elsewhere.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: []*csi.Topology{
		{Segments: map[string]string{"local.csi.berth/node": "node-2"}},
	}}
	for _, c := range []struct {
		req   *csi.CreateVolumeRequest
		code  codes.Code
		words string
	}{
		{createRequest(asMount("xfs"), 0, 100*mib), codes.OutOfRange, "xfs needs at least 300 MiB"},
		{createRequest(asBlock(), 10_000_000, 10_000_000), codes.OutOfRange, "no multiple of 512"},
		{createRequest(asBlock(), 2*mib, mib), codes.InvalidArgument, "not a range"},
		{createRequest(asMount("zfs"), 0, 0), codes.InvalidArgument, "use ext4, xfs or btrfs"},
		{withParameter, codes.InvalidArgument, "speed"},
		{elsewhere, codes.ResourceExhausted, "node-1"},
	} {
		_, err := client.CreateVolume(t.Context(), c.req)
		requireRefusal(t, err, c.code, c.words)
	}
	made, err := os.ReadDir(filepath.Join(config.Dir, "volumes"))
	require.NoError(t, err)
	require.Empty(t, made)

	_, err = client.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: "../volumes"})
	require.NoError(t, err)
	require.DirExists(t, filepath.Join(config.Dir, "volumes"))

	require.ErrorContains(t, local.Serve(t.Context(), config), "another process is serving")
}

func TestMissingMkfsIsNamedAtCreate(t *testing.T) {
	if !sandbox.Enter(t, "mkfs.xfs") {
		return
	}
	client, _ := serve(t)
	mkfs, err := exec.LookPath("mkfs.xfs")
	require.NoError(t, err)
	require.NoError(t, unix.Mount("/dev/null", mkfs, "", unix.MS_BIND, ""))
	_, err = client.CreateVolume(t.Context(), createRequest(asMount("xfs"), 0, 0))
	requireRefusal(t, err, codes.FailedPrecondition, "mkfs.xfs is not installed on this node: install the package xfsprogs")

	require.NoError(t, unix.Unmount(mkfs, 0))
	_, err = client.CreateVolume(t.Context(), createRequest(asMount("xfs"), 0, 0))
	require.NoError(t, err)
}
