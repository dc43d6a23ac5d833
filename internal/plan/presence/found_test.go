package presence_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/problem"
)

func using(id model.AllocID) presence.Arrival {
	allocs := []model.AllocID{id}
	return presence.Arrival{Allocs: allocs, Mounted: []model.Mounted{{Attachment: model.AttachmentID(id), Handle: handle, Allocs: allocs}}}
}

// recoverWith restores the state as it is, and has the three nodes report.
func (w *world) recoverWith(t *testing.T, onA, onB presence.Arrival) {
	t.Helper()
	w.Put(&model.Recovery{})
	require.Nil(t, w.admit("a", onA))
	require.Nil(t, w.admit("b", onB))
	require.Nil(t, w.admit("c", presence.Arrival{}))
	w.pass(period, "a", "b", "c")
	require.Nil(t, w.Recovery())
}

func TestAFenceFromBeforeARestoreDoesNotCount(t *testing.T) {
	w := newWorld()
	presence.Fence(w.Draft, w.Node("c"), w.now)
	require.Nil(t, presence.Purge(w.Draft, w.Node("c")))
	w.Put(&model.Recovery{})
	require.Nil(t, w.admit("a", presence.Arrival{}))
	w.pass(time.Hour, "a", "b")
	require.Contains(t, w.Recovering().Message, "reported: b, c", "c may have returned since, and be writing")

	presence.Fence(w.Draft, w.Node("c"), w.now)
	require.Nil(t, w.admit("b", presence.Arrival{}))
	w.pass(2*time.Second, "a", "b")
	require.Nil(t, w.Recovery())
	require.Nil(t, w.Node("c"))
}

func TestARecoveryStopsTheUserOfAMountThatItUndoes(t *testing.T) {
	w := newWorld()
	w.Put(&model.Alloc{ID: "db", Node: "a"})
	w.Put(&model.Alloc{ID: "web", Node: "a"})
	onA := using("db")
	onA.Allocs = append(onA.Allocs, "web")
	w.recoverWith(t, onA, presence.Arrival{})
	require.True(t, w.Attachment(handle, "a").Unwanted())
	require.False(t, w.Live(w.Alloc("db")))
	require.True(t, w.Live(w.Alloc("web")))
}

func TestASharedUseDoesNotOutlastAnUnknownOneElsewhere(t *testing.T) {
	w := newWorld()
	w.use("b", "web")
	shared := *w.Attachment(handle, "b")
	shared.Capability.Access = model.MultiNodeMultiWriter
	w.Put(&shared)
	w.recoverWith(t, using("db"), using("web"))
	require.True(t, w.Attachment(handle, "b").Unwanted(), "a may have it for itself alone")
}

func TestARecoveryKeepsNothingThatItsNodeIsUndoing(t *testing.T) {
	for _, undoing := range []bool{false, true} {
		w := newWorld()
		w.use("a", "db")
		onA := using("db")
		onA.Mounted[0].Unwanted = undoing
		w.recoverWith(t, onA, presence.Arrival{})
		require.Equal(t, undoing, w.Attachment(handle, "a").Unwanted())
	}
}

func TestARestoreDoesNotRunAgainWhatHasEnded(t *testing.T) {
	w := newWorld()
	for _, id := range []model.AllocID{"forgotten", "ending"} {
		w.Put(&model.Alloc{ID: id, Node: "a"})
		w.Put(&model.AllocStatus{ID: id, Phase: model.Complete})
	}
	w.recoverWith(t, presence.Arrival{Allocs: []model.AllocID{"ending"}}, presence.Arrival{})
	require.True(t, w.Status("forgotten").Released)
	require.False(t, w.Status("ending").Released)
}

func TestARestoreDoesNotReviveADelete(t *testing.T) {
	w := newWorld()
	doomed, wanted := model.VolumeKey{ID: "doomed"}, model.VolumeKey{ID: "wanted"}
	w.Put(&model.Volume{Key: doomed, Storage: &model.Storage{External: "disk"}, Work: &model.VolumeWork{Step: model.StepDelete}})
	w.Put(&model.Volume{Key: wanted, Work: &model.VolumeWork{Step: model.StepCreate}})
	w.recoverWith(t, presence.Arrival{}, presence.Arrival{})
	require.Nil(t, w.Volume(doomed).Work)
	require.Contains(t, w.Volume(doomed).Failure.Problem.Message, "restored")
	require.NotNil(t, w.Volume(wanted).Work)
}

func TestANodeThatMovesLeavesItsAttachmentsBehind(t *testing.T) {
	for machine, kept := range map[string]bool{home.Machine: true, "other": false} {
		w := newWorld()
		w.use("a", "db")
		at := *w.Attachment(handle, "a")
		at.NeedsAttach = true
		w.Put(&at)
		presence.Fence(w.Draft, w.Node("a"), w.now)
		arrival := using("db")
		arrival.Node = &model.Node{ID: "a", Home: model.Home{Machine: machine, Boot: "second", Start: home.Start + 1}}
		require.Nil(t, w.admit("a", arrival))
		require.Equal(t, kept, w.Live(w.Alloc("db")), machine)
		require.Equal(t, !kept, w.Attachment(handle, "a").Unwanted(), machine)
	}
}

func TestNoAttachmentIsStoredAheadOfItsNode(t *testing.T) {
	w := newWorld()
	arrival := presence.Arrival{Node: &model.Node{ID: "purged", Home: home}}
	for i := range 100 {
		id := strconv.Itoa(i)
		arrival.Mounted = append(arrival.Mounted, model.Mounted{Attachment: model.AttachmentID(id), Handle: model.Handle{Plugin: "p", External: model.ExternalID(id)}})
	}
	for more := true; more; {
		w.Draft = model.NewDraft(w.State)
		var why *problem.Problem
		more, why = presence.Admit(w.Draft, arrival)
		require.Nil(t, why)
		require.NotPanics(t, func() { new(attach.Planner).Plan(model.NewDraft(w.State), nil) })
	}
	require.Len(t, slices.Collect(w.NodeAttachments("purged")), len(arrival.Mounted))
}

func TestAnUnknownMountDetachesNothingFromAnotherNode(t *testing.T) {
	for csiNode, detaches := range map[string]bool{"own": true, "a's": false} {
		w := newWorld()
		w.Put(&model.Attachment{ID: "db", Handle: handle, Node: "a", Phase: model.Attached, CSINode: "a's", NeedsAttach: true})
		require.Nil(t, w.admit("b", presence.Arrival{Mounted: []model.Mounted{{Attachment: "old", Handle: handle, CSINode: csiNode, NeedsAttach: true}}}))
		require.True(t, w.Attachment(handle, "b").Unwanted())
		require.Equal(t, detaches, w.Attachment(handle, "b").NeedsAttach, csiNode)
	}
}

func TestARestoreDoesNotReviveTheDeleteOfASnapshot(t *testing.T) {
	w := newWorld()
	for name, byUser := range map[string]bool{"deleted": true, "pruned": false} {
		w.Put(&model.Snapshot{Key: model.SnapshotKey{Name: name}, Members: []model.Member{{ID: name}}, Ready: true, Removal: &model.Removal{ByUser: byUser}})
	}
	w.recoverWith(t, presence.Arrival{}, presence.Arrival{})
	kept := w.Snapshot(model.SnapshotKey{Name: "deleted"})
	require.Nil(t, kept.Removal)
	require.Contains(t, kept.Effort.Problem.Message, "restored")
	require.NotNil(t, w.Snapshot(model.SnapshotKey{Name: "pruned"}).Removal)
}

func TestAStaleRecordHidesNoLaterMount(t *testing.T) {
	for id, want := range map[model.AttachmentID]model.AttachPhase{"fenced": model.Stale, "later": model.Releasing} {
		w := newWorld()
		w.Put(&model.Attachment{ID: "fenced", Handle: handle, Node: "a", Phase: model.Stale, Forced: true})
		require.Nil(t, w.admit("a", presence.Arrival{Mounted: []model.Mounted{{Attachment: id, Handle: handle}}}))
		require.Equal(t, want, w.Attachment(handle, "a").Phase)
	}
}
