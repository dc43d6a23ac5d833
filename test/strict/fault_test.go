package strict_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// atEachMoment runs f in place of each call of the lifecycle, and then requires that
// carrying on from that call ends well.
func atEachMoment(t *testing.T, f func(*rig, strict.RPC, strict.Moment)) {
	for _, when := range []strict.Moment{strict.Before, strict.After} {
		r := newRig(t, strict.Settings{})
		for _, rpc := range lifecycle {
			f(r, rpc, when)
			r.run(rpc, rpc)
		}
		require.NoError(t, r.Verify())
	}
}

func TestCallerGoesDuringEachCall(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	atEachMoment(t, func(r *rig, rpc strict.RPC, when strict.Moment) {
		ctx, cancel := context.WithCancel(t.Context())
		hold, held, result := r.hold(ctx, rpc, when)
		cancel()
		require.Error(t, <-result)
		r.expect(codes.Aborted, r.request(rpc))
		require.NoError(t, hold.Clear())
		ended, err := r.Await(t.Context(), func(c strict.Call) bool { return c.ID == held.ID && !c.Ended.IsZero() })
		require.NoError(t, err)
		require.Equal(t, codes.OK, ended.Code)
		require.False(t, ended.Answered())
	})
}

func TestPluginIsKilledDuringEachCall(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	atEachMoment(t, func(r *rig, rpc strict.RPC, when strict.Moment) {
		_, held, result := r.hold(t.Context(), rpc, when)
		require.Equal(t, 1, held.Process.PID)
		require.NoError(t, r.Kill(t.Context(), held.Process))
		require.Error(t, <-result)
		live, err := r.Processes()
		require.NoError(t, err)
		require.Len(t, live, 1)
		require.Greater(t, live[0].PID, 1)

		name := string(held.Process.ID) + ".sock"
		if held.Process.Role == strict.Node {
			r.conn = r.start(name, strict.Node)
		} else {
			r.controller = r.start(name, strict.Controller)
		}
	})
}

func TestFailureBeforeAndAfterTheEffect(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	r.inject(strict.Fault{RPC: strict.Create, Times: 2, Code: codes.Unavailable})
	r.inject(strict.Fault{RPC: strict.Create, VolumeID: "another", Code: codes.Aborted})
	lost := r.inject(strict.Fault{RPC: strict.Create, Times: 1, When: strict.After, Code: codes.Internal, Message: "lost", Delay: 20 * time.Millisecond})
	r.expect(codes.Unavailable, r.create())
	r.expect(codes.Unavailable, r.create())
	require.Empty(t, r.leaks())
	r.expect(codes.Internal, r.create())
	require.Equal(t, []string{"volume"}, r.leaks())
	r.expect(codes.OK, r.create())
	require.NoError(t, r.Verify())

	call, err := lost.Reached(t.Context())
	require.NoError(t, err)
	require.Equal(t, "lost", call.Message)
	require.Equal(t, "data", call.Request.(*csi.CreateVolumeRequest).GetName())
	require.GreaterOrEqual(t, call.Ended.Sub(call.Began), 20*time.Millisecond)
}

func TestDeadBackEnd(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	dead := r.inject(strict.DeadBackEnd())
	r.expect(codes.Internal, r.create())
	r.expect(codes.Internal, r.unpublish())
	_, err := csi.NewIdentityClient(r.conn).Probe(t.Context(), &csi.ProbeRequest{})
	require.NoError(t, err)
	require.NoError(t, dead.Clear())
	r.run(strict.Create, strict.Delete)
	require.NoError(t, r.Verify())
}

func TestLies(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	for _, lie := range []strict.Lie{strict.Pretend, strict.Hide} {
		for _, rpc := range []strict.RPC{strict.Stage, strict.Publish} {
			r := newRig(t, strict.Settings{})
			r.run(strict.Create, strict.Create)
			require.NoError(t, os.WriteFile(filepath.Join(r.Files(r.id), "file"), nil, 0o644))
			r.inject(strict.Fault{RPC: rpc, Times: 1, Lie: lie})

			r.run(strict.Attach, strict.Publish)
			require.NoFileExists(t, r.path("target/file"))
			require.Equal(t, []string{"attachment", "mount", "publication", "stage"}, r.leaks())
			require.Equal(t, lie == strict.Hide && rpc == strict.Publish, pluginSees(r, r.path("target/file")))
			r.run(strict.Unpublish, strict.Detach)

			r.run(strict.Attach, strict.Publish)
			require.FileExists(t, r.path("target/file"))
			r.run(strict.Unpublish, strict.Detach)
			require.NoError(t, r.Verify())
		}
	}
}

// pluginSees reports whether any thread in the sandbox finds a file at path.
func pluginSees(r *rig, path string) bool {
	roots, err := filepath.Glob("/proc/[0-9]*/task/*/root")
	require.NoError(r.t, err)
	return slices.ContainsFunc(roots, func(root string) bool {
		_, err := os.Stat(root + path)
		return err == nil
	})
}

func TestPretendedUnmountIsALeak(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	r.inject(strict.Fault{RPC: strict.Unpublish, Times: 1, Lie: strict.Pretend})
	r.run(strict.Create, strict.Detach)
	require.Equal(t, []string{"mount"}, r.leaks())
	require.ErrorContains(t, r.Verify(), "leak: mount")
	r.run(strict.Unpublish, strict.Unpublish)
	require.NoError(t, r.Verify())
}
