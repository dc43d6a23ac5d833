package strict_test

import (
	"os"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func (r *rig) giveUp(reason csi.ControllerUnpublishVolumeRequest_Reason) {
	req := r.detach()
	req.Reason = reason
	r.expect(codes.OK, req)
}

func TestOnlyADetachThatFencesStopsAStaleWriter(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	for fences, want := range map[bool]error{true: unix.EIO, false: nil} {
		r := newRig(t, strict.Settings{Fences: fences})
		r.run(strict.Create, strict.Publish)
		stale, err := os.Create(r.path("target", "file"))
		require.NoError(t, err)
		_, err = stale.WriteString("before")
		require.NoError(t, err)
		require.NoError(t, stale.Sync())

		r.giveUp(csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT)
		other := r.on("n2")
		other.run(strict.Attach, strict.Publish)
		_, err = stale.WriteString(" after")
		require.ErrorIs(t, err, want)
		require.ErrorIs(t, stale.Sync(), want)
		require.ErrorIs(t, os.Mkdir(r.path("target", "dir"), 0o755), want)
		text, err := os.ReadFile(other.path("target", "file"))
		require.NoError(t, err)
		require.Equal(t, map[bool]string{true: "before", false: "before after"}[fences], string(text))

		other.run(strict.Unpublish, strict.Detach)
		require.Equal(t, []string{"mount", "mount"}, r.leaks())
		r.run(strict.Attach, strict.Attach)
		require.ErrorIs(t, stale.Sync(), want, "a new attach revives no old mount")
		require.NoError(t, stale.Close())
		r.run(strict.Unpublish, strict.Delete)
		require.NoError(t, r.Verify())
	}
}

func TestANodeThatWasGivenUpMayCleanUpBesideItsSuccessor(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	r.run(strict.Create, strict.Publish)
	r.giveUp(csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE)
	other := r.on("n2")
	other.run(strict.Attach, strict.Attach)
	hold, _, result := other.hold(t.Context(), strict.Stage, strict.Before)
	r.expect(codes.Aborted, r.unpublish())
	require.NoError(t, hold.Clear())
	require.NoError(t, <-result)
	r.run(strict.Unpublish, strict.Unstage)
	other.run(strict.Publish, strict.Delete)
	require.NoError(t, r.Verify())
}

func TestAMountThatOnlyThePluginsNamespaceShowsIsALeak(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{})
	require.NoError(t, unix.Mount("", r.dir, "", unix.MS_PRIVATE, ""))
	r.run(strict.Create, strict.Stage)
	r.giveUp(csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE)
	require.Equal(t, []string{"mount"}, r.leaks())
	r.run(strict.Unstage, strict.Unstage)
	require.NoError(t, r.Verify())
}

// published pages through the listing, and returns the nodes of each volume.
func (r *rig) published(most int32) (nodes map[string][]string, pages int) {
	nodes = map[string][]string{}
	for req := (&csi.ListVolumesRequest{MaxEntries: most}); pages == 0 || req.GetStartingToken() != ""; pages++ {
		reply, err := csi.NewControllerClient(r.controller).ListVolumes(r.t.Context(), req)
		require.NoError(r.t, err)
		for _, entry := range reply.GetEntries() {
			nodes[entry.GetVolume().GetVolumeId()] = entry.GetStatus().GetPublishedNodeIds()
		}
		req.StartingToken = reply.GetNextToken()
	}
	return nodes, pages
}

func TestTheListingShowsStrangersAndLateAttaches(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	r := newRig(t, strict.Settings{List: true, ListPage: 2})
	require.NoError(t, r.Seed(strict.Volume{ID: "idle"}))
	require.NoError(t, r.Seed(strict.Volume{ID: "taken"}))
	require.NoError(t, r.AttachTo(t.Context(), "taken", "stranger"))
	r.run(strict.Create, strict.Create)
	failing(strict.Attach, codes.DeadlineExceeded, just(strict.Detach))(r)
	attaches, err := r.Calls(strict.Attach)
	require.NoError(t, err)
	require.NoError(t, r.Land(t.Context(), attaches[0]))

	for most, want := range map[int32]int{0: 2, 1: 3, 5: 2} {
		nodes, pages := r.published(most)
		require.Equal(t, map[string][]string{"idle": nil, "taken": {"stranger"}, r.id: {"n1"}}, nodes)
		require.Equal(t, want, pages)
	}
	require.Equal(t, []string{"attachment", "attachment"}, r.leaks())
	r.run(strict.Detach, strict.Detach)
	require.NoError(t, r.DetachFrom(t.Context(), "taken", "stranger"))
	require.NoError(t, r.Verify())
}
