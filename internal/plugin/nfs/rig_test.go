package nfs_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/mountpoint"
	"github.com/berth-project/berth/internal/plugin/nfs"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/vm"
)

const (
	// serveVar turns the test binary into the plugin, configured by its arguments.
	serveVar = "NFS_TEST_SERVE"
	timeout  = 4 * time.Second
	// patience bounds a wait that only a failing test sits out.
	patience = 90 * time.Second
)

func TestMain(m *testing.M) {
	if os.Getenv(serveVar) != "" {
		fmt.Println(nfs.Serve(context.Background(), nfs.Config{
			Endpoint: os.Args[1], Server: os.Args[2], MountOptions: os.Args[3], Timeout: timeout, NodeID: "node-1", Version: "test",
			Log: slog.New(slog.NewTextHandler(os.Stdout, nil)),
		}))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// clients are those of one plugin.
type clients struct {
	csi.IdentityClient
	csi.ControllerClient
	csi.NodeClient
}

func dial(t *testing.T, endpoint string) clients {
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return clients{csi.NewIdentityClient(conn), csi.NewControllerClient(conn), csi.NewNodeClient(conn)}
}

// rig is a plugin process in a mount namespace of its own, and a client of it.
type rig struct {
	clients
	t       *testing.T
	dir     string
	export  vm.Export
	options string
	// kill ends the process with SIGKILL, and returns what it logged.
	kill func() string
}

func newRig(t *testing.T, export vm.Export, options string) *rig {
	r := &rig{t: t, dir: sandbox.Dir(t), export: export, options: options}
	sandbox.Share(t, r.dir)
	r.start()
	t.Cleanup(func() { r.kill() })
	return r
}

func (r *rig) endpoint() string { return "unix://" + r.path("csi.sock") }

func (r *rig) start() {
	cmd := exec.Command(os.Args[0], r.endpoint(), r.export.Source, r.options)
	// With no PATH, the plugin could not run a mount program if it wanted to.
	cmd.Env = []string{serveVar + "=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS}
	r.kill = sandbox.Serve(r.t, cmd, "serving NFS volumes")
	r.clients = dial(r.t, r.endpoint())
}

func (r *rig) restart() {
	r.kill()
	r.start()
}

func (r *rig) path(parts ...string) string { return filepath.Join(r.dir, filepath.Join(parts...)) }

// onServer is a path in the export, as the server has it.
func (r *rig) onServer(parts ...string) string {
	return filepath.Join(r.export.Dir, filepath.Join(parts...))
}

func (r *rig) mountAt(target string) *mountinfo.Info {
	m, err := mountpoint.At(r.path(target))
	require.NoError(r.t, err)
	return m
}

// optionsAt lists the options in force at a target.
func (r *rig) optionsAt(target string) []string {
	m := r.mountAt(target)
	require.NotNil(r.t, m)
	return strings.Split(m.Options+","+m.VFSOptions, ",")
}

func (r *rig) probe() error {
	_, err := r.Probe(r.t.Context(), &csi.ProbeRequest{})
	return err
}

func capability(flags ...string) *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: "ext4", MountFlags: flags}},
	}
}

type parameters = map[string]string

// volume is one volume, used with one capability.
type volume struct {
	*rig
	id         string
	capability *csi.VolumeCapability
}

func (r *rig) volume(id string) volume { return volume{r, id, capability()} }

func (r *rig) tryCreate(name string, p parameters) (volume, error) {
	reply, err := r.CreateVolume(r.t.Context(), &csi.CreateVolumeRequest{
		Name: name, VolumeCapabilities: []*csi.VolumeCapability{capability()}, Parameters: p,
	})
	return r.volume(reply.GetVolume().GetVolumeId()), err
}

func (r *rig) create(name string, p parameters) volume {
	r.t.Helper()
	v, err := r.tryCreate(name, p)
	require.NoError(r.t, err)
	return v
}

func (v volume) as(c *csi.VolumeCapability) volume { return volume{v.rig, v.id, c} }

func (v volume) validate() error {
	_, err := v.ValidateVolumeCapabilities(v.t.Context(), &csi.ValidateVolumeCapabilitiesRequest{
		VolumeId: v.id, VolumeCapabilities: []*csi.VolumeCapability{v.capability},
	})
	return err
}

func (v volume) publish(target string, readOnly bool) error {
	_, err := v.NodePublishVolume(v.t.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: v.id, TargetPath: v.path(target), VolumeCapability: v.capability, Readonly: readOnly,
	})
	return err
}

func (v volume) unpublish(target string) error {
	_, err := v.NodeUnpublishVolume(v.t.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: v.id, TargetPath: v.path(target)})
	return err
}

func (v volume) delete() error {
	_, err := v.DeleteVolume(v.t.Context(), &csi.DeleteVolumeRequest{VolumeId: v.id})
	return err
}

func requireRefusal(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	require.Equal(t, code, status.Code(err), "%v", err)
	require.ErrorContains(t, err, words)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func requireContent(t *testing.T, path, want string) {
	t.Helper()
	have, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(have))
}

// requireOnly lists a directory, dot files included.
func requireOnly(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	var have []string
	for _, entry := range entries {
		have = append(have, entry.Name())
	}
	require.ElementsMatch(t, want, have)
}

func (v volume) stats(target string) (*csi.NodeGetVolumeStatsResponse, error) {
	return v.NodeGetVolumeStats(v.t.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: v.id, VolumePath: v.path(target)})
}
