package snapshot_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

var (
	start = time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC)
	able  = model.PluginInfo{HasController: true, Creates: true, Snapshots: true, GroupSnapshots: true, Clones: true}
)

// world has the volumes a and b on node "one", and c on node "two". Each node has a controller bound to it.
type world struct {
	*testing.T
	*model.Draft
	ids int
}

func at(node string) []model.Topology { return []model.Topology{{"node": node}} }

func key(id string) model.VolumeKey { return model.VolumeKey{Namespace: "default", ID: id} }

func newWorld(t *testing.T) *world {
	w := &world{T: t, Draft: model.NewDraft(model.NewState())}
	w.plugin(able)
	for id, node := range map[string]string{"a": "one", "b": "one", "c": "two"} {
		w.Put(&model.Volume{
			Key: key(id), Created: start, Changed: start, Spec: model.VolumeSpec{Name: id, Plugin: "p", Secrets: model.Secrets{"key": "old"}},
			Storage: &model.Storage{External: model.ExternalID("disk-" + id), Bytes: 100, Topologies: at(node)},
		})
	}
	return w
}

func (w *world) plugin(info model.PluginInfo) {
	for _, node := range []string{"one", "two"} {
		info.Topology = at(node)[0]
		w.Put(&model.Node{ID: model.NodeID(node), Plugins: []model.PluginInstance{{ID: "p", Type: model.MonolithPlugin, Info: info}}})
	}
}

func (w *world) id() string { w.ids++; return fmt.Sprint(w.ids) }

func (w *world) change(id string, edit func(*model.Volume)) {
	v := *w.Volume(key(id))
	edit(&v)
	w.Put(&v)
}

func (w *world) ask(name string, volumes ...string) *problem.Problem {
	_, why := snapshot.Create(w.Draft, snapshot.Request{Namespace: "default", Name: name, Volumes: volumes, Group: len(volumes) > 1, ID: w.id(), Now: start})
	return why
}

func (w *world) remove(reference string) *problem.Problem {
	_, why := snapshot.Delete(w.Draft, snapshot.Deletion{Namespace: "default", Plugin: "p", Reference: reference, ID: w.id()})
	return why
}

// snap returns the snapshot "s".
func (w *world) snap() *model.Snapshot {
	return w.Snapshot(model.SnapshotKey{Plugin: "p", Name: "s"})
}

func (w *world) calls() []model.Call {
	calls, _ := snapshot.Calls(w.State, model.NewCalls(), start)
	return calls
}

func (w *world) owed(step model.Step) model.Call {
	w.Helper()
	calls := w.calls()
	require.Len(w, calls, 1)
	require.Equal(w, step, calls[0].Step)
	return calls[0]
}

func (w *world) answer(call model.Call, ready bool) {
	var reply model.Reply
	for _, m := range call.Snapshot.Members {
		found := model.FoundSnapshot{Member: model.Member{ID: "id-" + call.Snapshot.Key.Name + "-" + m.Volume, Bytes: 100}, Ready: ready}
		if call.Snapshot.Group {
			found.GroupID = "id-" + call.Snapshot.Key.Name
		}
		reply.Snapshots = append(reply.Snapshots, found)
	}
	snapshot.Finish(w.Draft, call, reply, nil)
}

func (w *world) fail(step model.Step, codes ...problem.Code) {
	w.Helper()
	for _, code := range codes {
		snapshot.Finish(w.Draft, w.owed(step), model.Reply{}, problem.New(code, "no"))
	}
}

func fiveTimes(code problem.Code) []problem.Code { return []problem.Code{code, code, code, code, code} }

func (w *world) take(name string, volumes ...string) {
	w.Helper()
	require.Nil(w, w.ask(name, volumes...))
	w.answer(w.owed(model.StepSnapshot), true)
}

func (w *world) deleteVolume(id string) *problem.Problem {
	return provision.Delete(model.NewDraft(w.State), w.Volume(key(id)), nil, w.id())
}

func TestOnlyTheCutHoldsTheVolume(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.ask("s", "a", "b"))
	for _, cut := range []bool{false, true} {
		calls := model.NewCalls()
		started, _ := snapshot.Calls(w.State, calls, start)
		again, _ := snapshot.Calls(w.State, calls, start)
		require.Empty(t, again)
		attaches, _ := calls.Start(model.Call{Attachment: &model.Attachment{Handle: w.Volume(key("b")).Handle()}}, start)
		require.Equal(t, cut, attaches)
		require.ErrorContains(t, w.deleteVolume("b"), `snapshot "s" is being made`)
		w.answer(started[0], cut)
	}
	require.Empty(t, w.calls())
	require.Nil(t, w.deleteVolume("b"))
}

func TestNothingIsCalledDuringARecovery(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.ask("s", "a"))
	w.owed(model.StepSnapshot)
	w.Put(&model.Recovery{})
	require.Empty(t, w.calls())
}

func TestASnapshotOutlivesItsVolumeWithWhatDeletingNeeds(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.ask("s", "c"))
	w.change("c", func(v *model.Volume) { v.Spec.Secrets = model.Secrets{"key": "new"} })
	call := w.owed(model.StepSnapshot)
	require.Equal(t, "new", call.Snapshot.Secrets["key"])
	w.answer(call, true)

	w.Delete(w.Volume(key("c")))
	require.Nil(t, w.remove("id-s-c"))
	call = w.owed(model.StepDeleteSnapshot)
	require.Equal(t, model.NodeID("two"), call.Node)
	require.Contains(t, call.Snapshot.Secrets, "key")
	w.answer(call, true)
	require.Nil(t, w.snap())
}

func TestOnlyACreateWithoutEffectIsGivenUp(t *testing.T) {
	for name, c := range map[string]struct {
		codes []problem.Code
		stays bool
	}{
		"ruled out":               {[]problem.Code{problem.PluginUnanswered, problem.SnapshotFailed}, false},
		"refused":                 {[]problem.Code{problem.PluginRefused}, false},
		"refused after a silence": {[]problem.Code{problem.PluginUnanswered, problem.PluginRefused}, true},
		"failing":                 {fiveTimes(problem.PluginFailed), true},
		"not allowed yet":         {fiveTimes(problem.PluginPrecondition), false},
	} {
		w := newWorld(t)
		require.Nil(t, w.ask("s", "a"))
		w.fail(model.StepSnapshot, c.codes...)
		require.Equal(t, c.stays, w.snap().Failure == nil, name)
		require.Equal(t, c.stays, len(w.calls()) == 1, name)
	}
	w := newWorld(t)
	require.Nil(t, w.ask("s", "a"))
	snapshot.Resume(w.Draft)
	w.fail(model.StepSnapshot, problem.PluginRefused)
	require.Nil(t, w.snap().Failure, "an earlier leader's call may have made it")
}

func TestOnlyThePluginsOwnVerdictDeletesWhatWasCut(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.ask("s", "a"))
	w.answer(w.owed(model.StepSnapshot), false)
	w.fail(model.StepSnapshot, fiveTimes(problem.PluginUnanswered)...)
	w.fail(model.StepSnapshot, fiveTimes(problem.PluginUnhealthy)...)
	w.fail(model.StepSnapshot, fiveTimes(problem.PluginNotFound)...)
	w.fail(model.StepSnapshot, problem.PluginRefused)
	w.fail(model.StepSnapshot, fiveTimes(problem.PluginFailed)...)

	w.fail(model.StepDeleteSnapshot, fiveTimes(problem.PluginFailed)...)
	w.answer(w.owed(model.StepDeleteSnapshot), true)
	require.NotNil(t, w.snap().Failure)
	require.False(t, w.snap().IsCut())
	require.Empty(t, w.calls())
	w.take("s", "a")
	require.True(t, w.snap().Ready)
}

func TestDeletingAnUnansweredSnapshotFirstLearnsItsID(t *testing.T) {
	w := newWorld(t)
	require.Nil(t, w.ask("s", "a"))
	forget := snapshot.Deletion{Namespace: "default", Plugin: "p", Reference: "s", Forget: true}
	_, why := snapshot.Delete(w.Draft, forget)
	require.ErrorContains(t, why, "under way")
	require.Nil(t, w.remove("s"))
	w.answer(w.owed(model.StepSnapshot), true)
	w.fail(model.StepDeleteSnapshot, problem.PluginRefused)
	require.Equal(t, "id-s-a", w.owed(model.StepDeleteSnapshot).Snapshot.Members[0].ID)

	_, why = snapshot.Delete(w.Draft, forget)
	require.Nil(t, why)
	require.Nil(t, w.snap())
}

func TestADeleteThatFailedDoesNotHappenLater(t *testing.T) {
	for code, goesOn := range map[problem.Code]bool{problem.PluginFailed: false, problem.PluginPrecondition: false, problem.PluginUnanswered: true} {
		w := newWorld(t)
		w.take("s", "a")
		require.Nil(t, w.remove("s"))
		w.fail(model.StepDeleteSnapshot, fiveTimes(code)...)
		require.Equal(t, goesOn, len(w.calls()) == 1, code)
	}
}

func TestRefusals(t *testing.T) {
	w := newWorld(t)
	w.take("nightly", "a")
	w.take("pair", "b", "a")
	require.Nil(t, w.ask("nightly", "a"))
	require.Nil(t, w.ask("pair", "a", "b"))
	for words, why := range map[string]*problem.Problem{
		"of another volume":  w.ask("nightly", "b"),
		"not found":          w.ask("s", "missing"),
		"different places":   w.ask("s", "a", "c"),
		"storage twice":      w.ask("s", "a", "a"),
		"control characters": w.ask("s\n", "a"),
		"whole ID or name":   w.remove("night"),
		`Delete "pair"`:      w.remove("id-pair-a"),
		"as a whole":         w.remove("pair/b"),
	} {
		require.ErrorContains(t, why, words)
	}
	w.change("b", func(v *model.Volume) { v.Spec.Secrets = model.Secrets{"key": "other"} })
	require.ErrorContains(t, w.ask("s", "a", "b"), "differ in the secret")
	require.Empty(t, w.calls())
	require.Nil(t, w.remove("id-pair"))
	w.owed(model.StepDeleteSnapshot)
}
