package strict_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-test.") {
		os.Exit(strict.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

// rig plays a correct orchestrator with one volume, on one node. Its methods build
// the right request, which a test may spoil before it sends it.
type rig struct {
	*strict.Backend
	t          *testing.T
	dir        string
	settings   strict.Settings
	flags      []string          // further ones for each process
	parameters map[string]string // for create
	readOnly   bool              // for publish
	node       string
	conn       *grpc.ClientConn
	controller *grpc.ClientConn
	id         string
	capability *csi.VolumeCapability
	context    map[string]string
	luns       map[string]map[string]string // publish_context by node
}

func newRig(t *testing.T, s strict.Settings, flags ...string) *rig {
	dir := sandbox.Dir(t)
	sandbox.Share(t, dir)
	r := &rig{
		Backend: strict.Open(dir + "/state"), t: t, dir: dir, settings: s, flags: flags, id: s.VolumeID("data", nil),
		capability: mountAs(csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, ""), luns: map[string]map[string]string{},
	}
	t.Cleanup(func() { require.NoError(t, r.ReleaseLoops()) })
	require.NoError(t, r.Configure(s))
	r = r.on("n1")
	r.controller = r.start("controller.sock", strict.Controller)
	return r
}

// on returns the rig for a new node.
func (r rig) on(node string) *rig {
	r.node = node
	require.NoError(r.t, os.MkdirAll(r.path("staging"), 0o755))
	r.conn = r.start("csi.sock", strict.Node)
	return &r
}

// start runs a process in mount and PID namespaces of its own.
func (r *rig) start(name string, role strict.Role) *grpc.ClientConn {
	socket := r.path(name)
	cmd := r.command("unix://"+socket, role)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	require.NoError(r.t, cmd.Start())
	require.Eventually(r.t, func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	}, time.Minute, time.Millisecond)
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(r.t, err)
	r.t.Cleanup(func() {
		require.NoError(r.t, conn.Close())
		require.Error(r.t, cmd.Wait())
	})
	return conn
}

func (r *rig) command(endpoint string, role strict.Role) *exec.Cmd {
	args := []string{"-endpoint", endpoint, "-dir", r.dir + "/state", "-node-id", r.node, "-role", string(role)}
	return exec.CommandContext(r.t.Context(), os.Args[0], append(args, r.flags...)...)
}

func (r *rig) path(parts ...string) string {
	return filepath.Join(r.dir, r.node, filepath.Join(parts...))
}

func mountAs(mode csi.VolumeCapability_AccessMode_Mode, fsType string, flags ...string) *csi.VolumeCapability {
	return &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: mode},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: fsType, MountFlags: flags}},
	}
}

func (r *rig) create() *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{
		Name: "data", VolumeCapabilities: []*csi.VolumeCapability{r.capability}, Parameters: r.parameters, Secrets: r.settings.Secrets,
	}
}

func (r *rig) validate() *csi.ValidateVolumeCapabilitiesRequest {
	return &csi.ValidateVolumeCapabilitiesRequest{
		VolumeId: r.id, VolumeCapabilities: []*csi.VolumeCapability{r.capability}, VolumeContext: r.context, Secrets: r.settings.Secrets,
	}
}

func (r *rig) attach() *csi.ControllerPublishVolumeRequest {
	return &csi.ControllerPublishVolumeRequest{
		VolumeId: r.id, NodeId: r.settings.NodeID(r.node), VolumeCapability: r.capability, VolumeContext: r.context, Secrets: r.settings.Secrets,
	}
}

func (r *rig) stage() *csi.NodeStageVolumeRequest {
	return &csi.NodeStageVolumeRequest{
		VolumeId: r.id, StagingTargetPath: r.path("staging"), VolumeCapability: r.capability,
		VolumeContext: r.context, PublishContext: r.luns[r.node], Secrets: r.settings.Secrets,
	}
}

func (r *rig) publish() *csi.NodePublishVolumeRequest {
	req := &csi.NodePublishVolumeRequest{
		VolumeId: r.id, TargetPath: r.path("target"), VolumeCapability: r.capability, Readonly: r.readOnly,
		VolumeContext: r.context, PublishContext: r.luns[r.node], Secrets: r.settings.Secrets,
	}
	if !r.settings.NoStage {
		req.StagingTargetPath = r.path("staging")
	}
	return req
}

func (r *rig) unpublish() *csi.NodeUnpublishVolumeRequest {
	return &csi.NodeUnpublishVolumeRequest{VolumeId: r.id, TargetPath: r.path("target")}
}

func (r *rig) unstage() *csi.NodeUnstageVolumeRequest {
	return &csi.NodeUnstageVolumeRequest{VolumeId: r.id, StagingTargetPath: r.path("staging")}
}

func (r *rig) detach() *csi.ControllerUnpublishVolumeRequest {
	return &csi.ControllerUnpublishVolumeRequest{
		VolumeId: r.id, NodeId: r.settings.NodeID(r.node), Secrets: r.settings.Secrets, Reason: csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED,
	}
}

func (r *rig) delete() *csi.DeleteVolumeRequest {
	return &csi.DeleteVolumeRequest{VolumeId: r.id, Secrets: r.settings.Secrets}
}

// request returns the right request for an RPC.
func (r *rig) request(rpc strict.RPC) proto.Message {
	return map[strict.RPC]proto.Message{
		strict.Create: r.create(), strict.Validate: r.validate(), strict.Attach: r.attach(), strict.Stage: r.stage(), strict.Publish: r.publish(),
		strict.Unpublish: r.unpublish(), strict.Unstage: r.unstage(), strict.Detach: r.detach(), strict.Delete: r.delete(),
	}[rpc]
}

var lifecycle = []strict.RPC{
	strict.Create, strict.Validate, strict.Attach, strict.Stage, strict.Publish, strict.Unpublish, strict.Unstage, strict.Detach, strict.Delete,
}

// run sends the right requests from one RPC of the lifecycle to another, as far as they are advertised.
func (r *rig) run(first, last strict.RPC) {
	r.t.Helper()
	for _, rpc := range lifecycle[slices.Index(lifecycle, first) : slices.Index(lifecycle, last)+1] {
		if r.offers(rpc) {
			r.expect(codes.OK, r.request(rpc))
		}
	}
}

func (r *rig) offers(rpc strict.RPC) bool {
	return !map[strict.RPC]bool{
		strict.Attach: r.settings.NoAttach, strict.Detach: r.settings.NoAttach, strict.Stage: r.settings.NoStage, strict.Unstage: r.settings.NoStage,
	}[rpc]
}

func (r *rig) expect(code codes.Code, req proto.Message) {
	r.t.Helper()
	err := r.send(r.t.Context(), req)
	require.Equal(r.t, code, status.Code(err), "%T: %v", req, err)
}

// send routes a request by its type, and keeps the contexts that come back.
func (r *rig) send(ctx context.Context, req proto.Message) error {
	name := string(req.ProtoReflect().Descriptor().Name())
	rpc := name[:len(name)-len("Request")]
	if rpc[:4] == "Node" {
		return r.conn.Invoke(ctx, "/csi.v1.Node/"+rpc, req, &emptypb.Empty{})
	}
	if strings.Contains(rpc, "Group") {
		return r.controller.Invoke(ctx, "/csi.v1.GroupController/"+rpc, req, &emptypb.Empty{})
	}
	switch client := csi.NewControllerClient(r.controller); req := req.(type) {
	case *csi.CreateVolumeRequest:
		reply, err := client.CreateVolume(ctx, req)
		if err == nil {
			r.id, r.context = reply.GetVolume().GetVolumeId(), reply.GetVolume().GetVolumeContext()
		}
		return err
	case *csi.ControllerPublishVolumeRequest:
		reply, err := client.ControllerPublishVolume(ctx, req)
		if err == nil {
			r.luns[r.node] = reply.GetPublishContext()
		}
		return err
	default:
		return r.controller.Invoke(ctx, "/csi.v1.Controller/"+rpc, req, &emptypb.Empty{})
	}
}

func (r *rig) inject(f strict.Fault) *strict.Injection {
	injection, err := r.Inject(f)
	require.NoError(r.t, err)
	return injection
}

// hold sends a request and returns once the plugin holds it.
func (r *rig) hold(ctx context.Context, rpc strict.RPC, when strict.Moment) (*strict.Injection, strict.Call, <-chan error) {
	injection := r.inject(strict.Fault{RPC: rpc, Times: 1, When: when, Hold: true})
	result, req := make(chan error, 1), r.request(rpc)
	go func() { result <- r.send(ctx, req) }()
	call, err := injection.Reached(r.t.Context())
	require.NoError(r.t, err)
	return injection, call, result
}

func (r *rig) leaks() []string {
	leaks, err := r.Leaks()
	require.NoError(r.t, err)
	var kinds []string
	for _, leak := range leaks {
		kinds = append(kinds, leak.What)
	}
	return kinds
}

func (r *rig) breaches() []string {
	breaches, err := r.Breaches()
	require.NoError(r.t, err)
	var tags []string
	for _, b := range breaches {
		r.t.Log(b)
		tags = append(tags, fmt.Sprint(b.Duty, " ", b.Kind))
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}
