package attach_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

var (
	handle = model.Handle{Plugin: "p", External: "disk"}
	key    = model.VolumeKey{Namespace: "default", ID: "v"}
)

// world is two nodes and one volume, with a controller that always answers OK.
type world struct {
	*model.Draft
	calls []string
	ids   int
}

func newWorld() *world {
	w := &world{Draft: model.NewDraft(model.NewState())}
	w.Put(&model.Volume{Key: key, Spec: model.VolumeSpec{Plugin: "p"}, Storage: &model.Storage{External: "disk", Made: true, NeedsAttach: true}})
	for _, id := range []model.NodeID{"a", "b"} {
		w.Put(&model.Node{ID: id, Name: string(id), Plugins: []model.PluginInstance{
			{ID: "p", Type: model.MonolithPlugin, Info: model.PluginInfo{Attaches: true, CSINode: "csi-" + string(id)}},
		}})
	}
	return w
}

func (w *world) place(id model.AllocID, node model.NodeID, access model.AccessMode, readOnly bool) {
	capability := model.Capability{Use: model.Use{Access: access, Attachment: model.FileSystem}}
	w.Put(&model.Alloc{ID: id, Node: node, Claims: []model.Claim{{Volume: key, Handle: handle, Capability: capability, ReadOnly: readOnly}}})
	w.settle()
}

func (w *world) stop(id model.AllocID) {
	stopped := *w.Alloc(id)
	stopped.Stop = true
	w.Put(&stopped)
}

func (w *world) release(id model.AllocID) {
	w.Put(&model.AllocStatus{ID: id, Phase: model.Complete, Released: true})
	w.settle()
}

func (w *world) settle() {
	for {
		w.Draft = model.NewDraft(w.State)
		calls, _ := attach.Calls(w.State, model.NewCalls(), time.Time{})
		for _, call := range calls {
			w.calls = append(w.calls, fmt.Sprint(call.Step, " ", call.Attachment.CSINode))
			attach.Finish(w.Draft, call, model.Reply{}, nil)
		}
		new(attach.Planner).Plan(w.Draft, func() string { w.ids++; return fmt.Sprint(w.ids) })
		if w.Empty() {
			return
		}
	}
}

func (w *world) users() (all []model.AllocID) {
	for at := range w.Attachments() {
		all = append(all, at.Users...)
	}
	return slices.Sorted(slices.Values(all))
}

func TestAVolumeMovesOnlyOnItsNodesWord(t *testing.T) {
	w := newWorld()
	w.place("old", "a", model.SingleNodeWriter, false)
	w.stop("old")
	w.place("new", "b", model.SingleNodeWriter, false)
	require.Equal(t, []model.AllocID{"old"}, w.users())
	require.Equal(t, problem.VolumeInUse, attach.Waits(w.State, w.Alloc("new"))[0].Code)

	w.release("old")
	at := w.Attachment(handle, "a")
	require.Equal(t, model.Releasing, at.Phase)
	require.Empty(t, w.users(), "the volume is still staged")

	attach.Hear(w.Draft, "b", model.AttachmentReport{Handle: handle, ID: at.ID, Released: true})
	attach.Hear(w.Draft, "a", model.AttachmentReport{Handle: handle, ID: "earlier", Released: true})
	w.settle()
	require.Empty(t, w.users(), "another node's word, or word of another attachment, is no evidence")

	attach.Hear(w.Draft, "a", model.AttachmentReport{Handle: handle, ID: at.ID, Released: true})
	w.settle()
	require.Equal(t, []model.AllocID{"new"}, w.users())
	require.Equal(t, []string{"attach csi-a", "detach csi-a", "attach csi-b"}, w.calls)
}

func TestAWriterWaitsForTheLastOneButReadersDoNot(t *testing.T) {
	w := newWorld()
	w.place("reader", "b", model.MultiNodeSingleWriter, true)
	w.place("old", "a", model.MultiNodeSingleWriter, false)
	w.stop("old")
	w.place("new", "b", model.MultiNodeSingleWriter, false)
	require.Equal(t, []model.AllocID{"old", "reader"}, w.users())

	w.release("old")
	attach.Hear(w.Draft, "a", model.AttachmentReport{Handle: handle, ID: w.Attachment(handle, "a").ID, Released: true})
	w.settle()
	require.Equal(t, []model.AllocID{"new", "reader"}, w.users())
}

func TestALateAttachDoesNotReviveARecord(t *testing.T) {
	w := newWorld()
	w.Put(&model.Alloc{ID: "x", Node: "a", Claims: []model.Claim{{Volume: key, Handle: handle}}})
	new(attach.Planner).Plan(w.Draft, func() string { return "id" })
	calls := model.NewCalls()
	started, _ := attach.Calls(w.State, calls, time.Time{})

	w.Put(&model.AllocStatus{ID: "x", Phase: model.Complete, Released: true})
	new(attach.Planner).Plan(w.Draft, nil)
	overlapping, _ := attach.Calls(w.State, calls, time.Time{})
	require.Empty(t, overlapping)

	attach.Finish(w.Draft, started[0], model.Reply{}, nil)
	calls.End(started[0], nil, time.Time{})
	next, _ := attach.Calls(w.State, calls, time.Time{})
	require.Equal(t, model.StepDetach, next[0].Step)
}

func TestAnAllocationThatIsPurgedMeanwhileDoesNotBecomeAUser(t *testing.T) {
	w := newWorld()
	a := &model.Alloc{Revision: model.Revision{ModifyIndex: 7}, ID: "x", Node: "a", Claims: []model.Claim{{Volume: key, Handle: handle}}}
	w.Draft = model.NewDraft(w.With(a))
	new(attach.Planner).Plan(w.Draft, func() string { return "id" })
	require.Equal(t, []model.AllocID{"x"}, w.users())
	// Its status is absent before the node has spoken, and again after the purge.
	require.Contains(t, w.Changes(), model.Change{Path: a.Path(), Expect: 7, Record: a})
}
