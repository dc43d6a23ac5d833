package local_test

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
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/plugin/local"
	"github.com/berth-project/berth/test/sandbox"
)

const (
	mib = 1 << 20
	// serveVar turns the test binary into the plugin, working in the directory that it names.
	serveVar = "LOCAL_TEST_SERVE"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(serveVar); dir != "" {
		fmt.Println(local.Serve(context.Background(), local.Config{
			Endpoint: "unix://" + dir + "/csi.sock", Dir: dir + "/data", NodeID: "node-1", Version: "test",
			Log: slog.New(slog.NewTextHandler(os.Stdout, nil)),
		}))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// rig is a plugin process in a mount namespace of its own, and a client of it.
type rig struct {
	csi.ControllerClient
	csi.NodeClient
	csi.GroupControllerClient
	t   *testing.T
	dir string
	// namespaces are those that the process gets beside its mount namespace.
	namespaces uintptr
	// kill ends the process with SIGKILL, and returns what it logged.
	kill func() string
}

func newRig(t *testing.T) *rig { return newRigIn(t, sandbox.Dir(t)) }

func newRigIn(t *testing.T, dir string) *rig {
	r := &rig{t: t, dir: dir}
	sandbox.Share(t, r.dir)
	t.Cleanup(func() {
		// Only a failed test leaves any, and a pinned one would outlive the sandbox.
		for _, device := range r.loops() {
			t.Log("releasing", device, exec.Command("losetup", "-d", device).Run())
		}
	})
	r.start()
	return r
}

func (r *rig) start() {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), serveVar+"="+r.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | r.namespaces}
	kill := sandbox.Serve(r.t, cmd, "serving local volumes")

	conn, err := grpc.NewClient("unix://"+r.path("csi.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(r.t, err)
	r.ControllerClient, r.NodeClient = csi.NewControllerClient(conn), csi.NewNodeClient(conn)
	r.GroupControllerClient = csi.NewGroupControllerClient(conn)
	r.kill = func() string {
		log := kill()
		require.NoError(r.t, conn.Close())
		return log
	}
}

func (r *rig) restart() {
	r.kill()
	r.start()
}

func (r *rig) path(parts ...string) string { return filepath.Join(r.dir, filepath.Join(parts...)) }

// loops lists the loop devices on the rig's images, and those stacked on them.
func (r *rig) loops() []string {
	var devices []string
	backings, err := filepath.Glob(r.path("data/volumes/*/image"))
	require.NoError(r.t, err)
	for i := 0; i < len(backings); i++ {
		out, err := exec.Command("losetup", "-n", "-O", "NAME", "-j", backings[i]).Output()
		require.NoError(r.t, err)
		found := strings.Fields(string(out))
		devices, backings = append(devices, found...), append(backings, found...)
	}
	return devices
}

func (r *rig) requireNoLoops() {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return len(r.loops()) == 0 }, 10*time.Second, 10*time.Millisecond)
}

func asMount(fsType string, flags ...string) *csi.VolumeCapability {
	c := asBlock()
	c.AccessType = &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: fsType, MountFlags: flags}}
	return c
}

func asBlock() *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER},
		AccessType: &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}},
	}
}

// volume is one volume, used with one capability.
type volume struct {
	*rig
	id         string
	capability *csi.VolumeCapability
	staging    string
}

func createRequest(c *csi.VolumeCapability, least, limit int64) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{
		Name: "data[0]", VolumeCapabilities: []*csi.VolumeCapability{c},
		CapacityRange: &csi.CapacityRange{RequiredBytes: least, LimitBytes: limit},
	}
}

func (r *rig) create(c *csi.VolumeCapability, size int64) volume {
	r.t.Helper()
	reply, err := r.CreateVolume(r.t.Context(), createRequest(c, size, 0))
	require.NoError(r.t, err)
	require.NoError(r.t, os.MkdirAll(r.path("staging"), 0o755))
	return volume{r, reply.GetVolume().GetVolumeId(), c, "staging"}
}

func (v volume) as(c *csi.VolumeCapability) volume { return volume{v.rig, v.id, c, v.staging} }

func (v volume) image() string { return v.path("data/volumes", v.id, "image") }

func (v volume) stage() error {
	_, err := v.NodeStageVolume(v.t.Context(), &csi.NodeStageVolumeRequest{
		VolumeId: v.id, StagingTargetPath: v.path(v.staging), VolumeCapability: v.capability,
	})
	return err
}

func (v volume) publish(target string, readOnly bool) error {
	_, err := v.NodePublishVolume(v.t.Context(), &csi.NodePublishVolumeRequest{
		VolumeId: v.id, StagingTargetPath: v.path(v.staging), TargetPath: v.path(target), VolumeCapability: v.capability, Readonly: readOnly,
	})
	return err
}

func (v volume) unpublish(target string) error {
	_, err := v.NodeUnpublishVolume(v.t.Context(), &csi.NodeUnpublishVolumeRequest{VolumeId: v.id, TargetPath: v.path(target)})
	return err
}

func (v volume) unstage() error {
	_, err := v.NodeUnstageVolume(v.t.Context(), &csi.NodeUnstageVolumeRequest{VolumeId: v.id, StagingTargetPath: v.path(v.staging)})
	return err
}

func (v volume) delete() error {
	_, err := v.DeleteVolume(v.t.Context(), &csi.DeleteVolumeRequest{VolumeId: v.id})
	return err
}

// up stages the volume and publishes it at "target".
func (v volume) up() {
	v.t.Helper()
	require.NoError(v.t, v.stage())
	require.NoError(v.t, v.publish("target", false))
}

func (v volume) down() {
	v.t.Helper()
	require.NoError(v.t, v.unpublish("target"))
	require.NoError(v.t, v.unstage())
	v.requireNoLoops()
}

func requireRefusal(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	require.Equal(t, code, status.Code(err), "%v", err)
	require.ErrorContains(t, err, words)
}

func writeAt(path string, data []byte, offset int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt(data, offset)
	return err
}

func requireAt(t *testing.T, path, want string, offset int64) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	have := make([]byte, len(want))
	_, err = file.ReadAt(have, offset)
	require.NoError(t, err)
	require.Equal(t, want, string(have))
}
