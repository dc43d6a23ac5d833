package snapshot_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

func (w *world) create(spec model.VolumeSpec) *problem.Problem {
	spec.Name, spec.Plugin = "new", "p"
	return provision.Apply(w.Draft, provision.Request{Key: key("new"), Spec: spec, Work: w.id()})
}

func TestACopyIsMadeWhereItsSourceIsAndNoSmaller(t *testing.T) {
	for written, want := range map[model.Source]struct {
		model.Source
		node string
	}{
		{Snapshot: "s"}:      {model.Source{Snapshot: "id-s-c"}, "two"},
		{Snapshot: "id-s-c"}: {model.Source{Snapshot: "id-s-c"}, "two"},
		{Snapshot: "pair/b"}: {model.Source{Snapshot: "id-pair-b"}, "one"},
		{Clone: "a"}:         {model.Source{Clone: "disk-a"}, "one"},
		{Clone: "disk-c"}:    {model.Source{Clone: "disk-c"}, "two"},
	} {
		w := newWorld(t)
		w.take("s", "c")
		w.take("pair", "a", "b")
		spec := model.VolumeSpec{Plugin: "p", Source: written, MinBytes: 10}
		require.Nil(t, provision.OutOfReach(w.State, "default", spec, at(want.node)[0]))
		require.NotNil(t, provision.OutOfReach(w.State, "default", spec, at("three")[0]))
		require.Nil(t, w.create(spec))

		calls, _ := provision.Calls(w.State, model.NewCalls(), start)
		work := calls[0].Volume.Work
		require.Equal(t, model.NodeID(want.node), calls[0].Node, written)
		require.Equal(t, want.Source, work.Source)
		require.EqualValues(t, 100, work.Fit.Onto(work.Spec).MinBytes)
		require.Equal(t, at(want.node), work.Fit.Onto(work.Spec).Topology.Required)
	}
}

func TestASourceThatCannotServeIsRefused(t *testing.T) {
	w := newWorld(t)
	w.take("s", "a")
	w.take("pair", "a", "b")
	w.take("doomed", "a")
	require.Nil(t, w.ask("slow", "a"))
	w.answer(w.owed(model.StepSnapshot), false)
	require.Nil(t, w.remove("doomed"))
	for words, spec := range map[string]model.VolumeSpec{
		"not ready":               {Source: model.Source{Snapshot: "id-slow-a"}},
		"being deleted":           {Source: model.Source{Snapshot: "doomed"}},
		`such as "pair/a"`:        {Source: model.Source{Snapshot: "pair"}},
		"smaller than its source": {Source: model.Source{Snapshot: "s"}, MaxBytes: 99},
		"can be copied only in":   {Source: model.Source{Clone: "a"}, Topology: &model.TopologyRequest{Required: at("two")}},
	} {
		require.ErrorContains(t, w.create(spec), words)
	}
	w.Delete(w.Node("one"))
	require.ErrorContains(t, w.create(model.VolumeSpec{Source: model.Source{Snapshot: "s"}}), "where its source is")
	require.Nil(t, w.Volume(key("new")))
}

// written lists the paths that a decision would write.
func (w *world) written(decide func(*world) *problem.Problem) (paths []string) {
	trial := &world{T: w.T, Draft: model.NewDraft(w.State)}
	require.Nil(w, decide(trial))
	for _, change := range trial.Changes() {
		if change.Write {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

func TestReadingASourceAndDeletingItExcludeEachOther(t *testing.T) {
	deleteA := func(w *world) *problem.Problem { return provision.Delete(w.Draft, w.Volume(key("a")), nil, "delete") }
	for _, c := range []struct {
		read, destroy func(*world) *problem.Problem
		shared        string
	}{
		{func(w *world) *problem.Problem {
			return w.create(model.VolumeSpec{Source: model.Source{Snapshot: "s"}})
		},
			func(w *world) *problem.Problem { return w.remove("s") }, "snapshot/p/s"},
		{func(w *world) *problem.Problem { return w.create(model.VolumeSpec{Source: model.Source{Clone: "a"}}) }, deleteA, "guard/p/disk-a"},
		{func(w *world) *problem.Problem { return w.ask("next", "a") }, deleteA, "guard/p/disk-a"},
	} {
		w := newWorld(t)
		w.take("s", "a")
		require.Contains(t, w.written(c.read), c.shared)
		require.Contains(t, w.written(c.destroy), c.shared)
		before := w.State
		require.Nil(t, c.read(w))
		require.ErrorContains(t, c.destroy(w), "in use")
		w.Draft = model.NewDraft(before)
		require.Nil(t, c.destroy(w))
		require.ErrorContains(t, c.read(w), "deleted")
	}
}
