package place

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func (w *world) lose(absence *model.Absence) {
	w.State = w.State.With(absence)
	w.plan()
}

func TestADownNodesWorkIsReplacedOnlyWhereItFits(t *testing.T) {
	w := newWorld(t, "a")
	pinned := group(1, 10)
	pinned.HostVolumes = []model.HostVolumeRequest{{Source: "on-a", ReadOnly: true}}
	w.submit("pinned", model.Service, pinned)
	w.submit("web", model.Service, group(1, 10))
	w.submit("agent", model.System, group(1, 10))
	web := w.live("web")[0]
	w.State, w.Connected["b"] = w.State.With(newWorld(t, "b").State.Node("b")), true

	w.lose(&model.Absence{Node: "a", Left: true})
	require.Equal(t, web, w.live("web")[0], "a clean stop moves nothing")

	w.lose(&model.Absence{Node: "a", Down: true})
	require.EqualValues(t, "b", w.live("web")[0].Node)
	require.True(t, w.State.Alloc(web.ID).Lost)
	require.Len(t, w.live("pinned"), 1, "it carries on if the node returns")
	require.Contains(t, w.blocked("pinned")[0].Problem.Message, "a: it is down")
	require.Len(t, w.live("agent"), 2)
	require.Empty(t, w.blocked("agent"))

	w.lose(&model.Absence{Node: "a", Down: true, Fenced: true})
	require.Empty(t, w.live("pinned"))
	require.Len(t, w.live("agent"), 1)

	w.State = w.State.Without("absence/a")
	w.plan()
	require.Contains(t, w.blocked("pinned")[0].Problem.Message, "cleaning up")
	for a := range w.State.NodeAllocs("a") {
		w.State = w.State.With(&model.AllocStatus{ID: a.ID, Phase: model.Complete, Released: true})
	}
	w.plan()
	require.Len(t, w.live("pinned"), 1)
	require.Len(t, w.live("agent"), 2)
}

func TestAJobKeepsToItsNodePool(t *testing.T) {
	w := newWorld(t, "a", "b")
	pooled := *w.State.Node("b")
	pooled.Pool = "storage"
	w.State = w.State.With(&pooled)
	w.submit("agent", model.System, group(1, 10))
	for pool, want := range map[string][]model.NodeID{"": {"a"}, "storage": {"b"}, model.AllPools: {"a", "b"}} {
		spec := *w.State.Spec(model.JobKey{ID: "agent"}, 0)
		spec.Pool = pool
		w.State = w.State.With(&spec)
		w.plan()
		var nodes []model.NodeID
		for _, a := range w.live("agent") {
			nodes = append(nodes, a.Node)
		}
		require.ElementsMatch(t, want, nodes, pool)
	}
}
