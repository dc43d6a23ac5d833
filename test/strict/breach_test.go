package strict_test

import (
	"os"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// misstep is correct up to and including the call after, and then commits one breach.
type misstep struct {
	name, want string
	settings   strict.Settings
	mode       csi.VolumeCapability_AccessMode_Mode
	after      strict.RPC
	commit     func(*rig)
}

// spoil changes the right request and sends it.
func spoil[R proto.Message](right func(*rig) R, change func(R)) func(*rig) {
	return func(r *rig) {
		req := proto.CloneOf(right(r))
		change(req)
		r.try(req)
	}
}

func (r *rig) try(req proto.Message) { r.t.Log(r.send(r.t.Context(), req)) }

func just(rpc strict.RPC) func(*rig) { return func(r *rig) { r.try(r.request(rpc)) } }

// failing makes one call fail, and carries on.
func failing(rpc strict.RPC, code codes.Code, next func(*rig)) func(*rig) {
	return func(r *rig) {
		r.inject(strict.Fault{RPC: rpc, Times: 1, Code: code})
		r.expect(code, r.request(rpc))
		next(r)
	}
}

type (
	createRequest  = *csi.CreateVolumeRequest
	attachRequest  = *csi.ControllerPublishVolumeRequest
	detachRequest  = *csi.ControllerUnpublishVolumeRequest
	stageRequest   = *csi.NodeStageVolumeRequest
	publishRequest = *csi.NodePublishVolumeRequest
)

func creating(change func(createRequest)) func(*rig)    { return spoil((*rig).create, change) }
func attaching(change func(attachRequest)) func(*rig)   { return spoil((*rig).attach, change) }
func staging(change func(stageRequest)) func(*rig)      { return spoil((*rig).stage, change) }
func publishing(change func(publishRequest)) func(*rig) { return spoil((*rig).publish, change) }

var malformed = []misstep{
	{name: "endpoint", want: "C1 binding", commit: func(r *rig) { r.start("socket", strict.Node) }},
	{name: "unadvertised", want: "C5 binding", settings: strict.Settings{NoAttach: true}, after: strict.Create, commit: just(strict.Attach)},
	{name: "unimplemented", want: "C5 binding", commit: func(r *rig) { r.try(&csi.ListVolumesRequest{}) }},
	{name: "wrong role", want: "C5 binding", commit: func(r *rig) { r.controller = r.conn; r.try(r.create()) }},
	{name: "no reason", want: "C14 S", after: strict.Attach, commit: spoil((*rig).detach, func(q detachRequest) { q.Reason = 0 })},
	{name: "relative path", want: "C16 binding", after: strict.Stage, commit: publishing(func(q publishRequest) { q.TargetPath = "nowhere" })},
	{name: "no access type", want: "C22 binding", commit: creating(func(q createRequest) { q.VolumeCapabilities[0].AccessType = nil })},
	{name: "no capability", want: "C23 binding", commit: creating(func(q createRequest) { q.VolumeCapabilities = nil })},
	{name: "readonly attach", want: "C26 binding", after: strict.Create, commit: attaching(func(q attachRequest) { q.Readonly = true })},
	{name: "writable reader", want: "C27 binding", mode: manyReaders, after: strict.Stage, commit: just(strict.Publish)},
	{name: "alpha mode", want: "C29 binding", mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER, commit: just(strict.Create)},
	{name: "mount group", want: "C30 P", commit: creating(func(q createRequest) { q.VolumeCapabilities[0].GetMount().VolumeMountGroup = "1" })},
	{name: "no secrets", want: "C31 binding", settings: strict.Settings{Secrets: password}, commit: creating(func(q createRequest) { q.Secrets = nil })},
	{name: "long name", want: "C33 binding", commit: creating(func(q createRequest) { q.Name = strings.Repeat("x", 129) })},
	{name: "large map", want: "C33 binding", commit: creating(func(q createRequest) { q.Parameters = map[string]string{"k": strings.Repeat("x", 4096)} })},
	{name: "control character", want: "C34 binding", commit: creating(func(q createRequest) { q.Name = "a\x01" })},
	{name: "empty range", want: "C35 binding", commit: creating(func(q createRequest) { q.CapacityRange = &csi.CapacityRange{} })},
	{name: "empty source", want: "C36 binding", commit: creating(func(q createRequest) { q.VolumeContentSource = &csi.VolumeContentSource{} })},
	{name: "empty topology", want: "C37 binding", commit: creating(func(q createRequest) { q.AccessibilityRequirements = &csi.TopologyRequirement{} })},
	{name: "negative page", want: "C43 binding", settings: strict.Settings{List: true}, commit: func(r *rig) { r.try(&csi.ListVolumesRequest{MaxEntries: -1}) }},
	{name: "made-up token", want: "C43 binding", settings: strict.Settings{List: true}, commit: func(r *rig) { r.try(&csi.ListVolumesRequest{StartingToken: "2"}) }},
	{name: "reserved key", want: "reserved binding", commit: creating(func(q createRequest) { q.Parameters = map[string]string{"berth/owner": "1"} })},
}

var outOfOrder = []misstep{
	{name: "stage first", want: "C6 binding", after: strict.Create, commit: just(strict.Stage)},
	{name: "publish on a failed stage", want: "C6 binding", after: strict.Attach, commit: failing(strict.Stage, codes.Internal, just(strict.Publish))},
	{name: "publish on a half-undone stage", want: "C6 binding", after: strict.Stage, commit: failing(strict.Unstage, codes.Internal, just(strict.Publish))},
	{name: "detach while staged", want: "C7 binding", after: strict.Stage, commit: just(strict.Detach)},
	{name: "not found as success", want: "C7 binding", after: strict.Publish, commit: failing(strict.Unpublish, codes.NotFound, just(strict.Unstage))},
	{name: "delete in use", want: "C7 S", after: strict.Attach, commit: just(strict.Delete)},
	{name: "unstage under a user", want: "C8 binding", after: strict.Publish, commit: just(strict.Unstage)},
	{name: "overlap", want: "C9 binding", after: strict.Attach, commit: func(r *rig) {
		hold, _, result := r.hold(r.t.Context(), strict.Stage, strict.Before)
		r.expect(codes.Aborted, r.stage())
		require.NoError(r.t, hold.Clear())
		require.NoError(r.t, <-result)
	}},
	{name: "changed create", want: "C10 binding", commit: failing(strict.Create, codes.Unavailable, creating(func(q createRequest) { q.Parameters = password }))},
	{name: "changed publish", want: "C10 binding", after: strict.Stage, commit: failing(strict.Publish, codes.Internal, publishing(func(q publishRequest) { q.Readonly = true }))},
	{name: "failed stage forgotten", want: "C11 binding", after: strict.Attach, commit: failing(strict.Stage, codes.Internal, just(strict.Detach))},
	{name: "retry of invalid", want: "C51 binding", after: strict.Attach, commit: failing(strict.Stage, codes.InvalidArgument, just(strict.Stage))},
	{name: "retry of out of range", want: "C52 binding", commit: failing(strict.Create, codes.OutOfRange, just(strict.Create))},
}

var inconsistent = []misstep{
	{name: "wrong node", want: "C13 binding", after: strict.Create, commit: attaching(func(q attachRequest) { q.NodeId = "host" })},
	{name: "name as ID", want: "C13 binding", after: strict.Create, commit: attaching(func(q attachRequest) { q.VolumeId = "data" })},
	{name: "volume context", want: "C15 binding", after: strict.Create, commit: attaching(func(q attachRequest) { q.VolumeContext = nil })},
	{name: "publish context", want: "C15 binding", after: strict.Attach, commit: staging(func(q stageRequest) { q.PublishContext = nil })},
	{name: "no staging directory", want: "C17 binding", after: strict.Attach, commit: staging(func(q stageRequest) { q.StagingTargetPath += "/x" })},
	{name: "second staging path", want: "C17 binding", after: strict.Stage, commit: publishing(func(q publishRequest) { q.StagingTargetPath += "/.." })},
	{name: "no parent", want: "C18 binding", after: strict.Stage, commit: publishing(func(q publishRequest) { q.TargetPath += "/x" })},
	{name: "target made", want: "C18 binding", after: strict.Stage, commit: func(r *rig) {
		require.NoError(r.t, os.Mkdir(r.path("target"), 0o755))
		r.try(r.publish())
	}},
	{name: "undo elsewhere", want: "C19 binding", after: strict.Stage, commit: spoil((*rig).unstage, func(q *csi.NodeUnstageVolumeRequest) { q.StagingTargetPath += "2" })},
	{name: "staging removed early", want: "C20 P", after: strict.Stage, commit: func(r *rig) {
		require.NoError(r.t, unix.Unmount(r.path("staging"), 0))
		require.NoError(r.t, os.Remove(r.path("staging")))
		r.try(r.unstage())
	}},
	{name: "unlisted mode", want: "C23 P", after: strict.Create, commit: attaching(func(q attachRequest) { q.VolumeCapability = mountAs(manyWriters, "") })},
	{name: "type that create lacked", want: "C23 P", settings: strict.Settings{SameCapability: true}, after: strict.Create, commit: func(r *rig) {
		r.capability = mountAs(singleWriter, "btrfs")
		r.expect(codes.InvalidArgument, r.attach())
	}},
	{name: "type that attach lacked", want: "C24 S", after: strict.Attach, commit: func(r *rig) {
		r.capability = mountAs(singleWriter, "btrfs")
		r.expect(codes.OK, r.stage())
	}},
	{name: "two nodes", want: "C27 binding", after: strict.Attach, commit: func(r *rig) {
		other := r.on("n2")
		other.expect(codes.FailedPrecondition, other.attach())
	}},
	{name: "two writers", want: "C27 binding", mode: oneWritingNode, after: strict.Publish, commit: func(r *rig) {
		other := r.on("n2")
		other.run(strict.Attach, strict.Stage)
		publishing(func(q publishRequest) { q.TargetPath, q.Readonly = q.GetTargetPath()+"2", true })(other)
		require.Empty(r.t, r.breaches())
		other.try(other.publish())
	}},
	{name: "two publications", want: "C28 binding", after: strict.Publish, commit: publishing(func(q publishRequest) { q.TargetPath += "2" })},
}

func TestMalformedRequestsAreFlagged(t *testing.T)    { commitEach(t, malformed) }
func TestCallsOutOfOrderAreFlagged(t *testing.T)      { commitEach(t, outOfOrder) }
func TestInconsistentRequestsAreFlagged(t *testing.T) { commitEach(t, inconsistent) }

func commitEach(t *testing.T, missteps []misstep) {
	if !sandbox.Enter(t) {
		return
	}
	for _, m := range missteps {
		t.Run(m.name, func(t *testing.T) {
			r := newRig(t, m.settings)
			if m.mode != 0 {
				r.capability = mountAs(m.mode, "")
			}
			if m.after != "" {
				r.run(strict.Create, m.after)
			}
			require.Empty(t, r.breaches())
			m.commit(r)
			require.Equal(t, []string{m.want}, r.breaches())
		})
	}
}

func TestRefusedRequestMayChangeOrGoToANewProcess(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	failing(strict.Create, codes.InvalidArgument, creating(func(q createRequest) { q.Parameters = password }))(r)
	failing(strict.Attach, codes.InvalidArgument, func(r *rig) { r.controller = r.start("new.sock", strict.Controller) })(r)
	r.run(strict.Attach, strict.Delete)
	require.NoError(t, r.Verify())
}
