package place

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestOnlyTheControllerThatASnapshotIsBoundToStaysForIt(t *testing.T) {
	w := newWorld(t, "one", "two")
	g := group(1, 10)
	g.Tasks[0].Plugin = &model.PluginTask{ID: "p", Type: model.MonolithPlugin}
	w.submit("plugin", model.System, g)
	for a := range w.State.Allocs() {
		n := *w.State.Node(a.Node)
		n.Plugins = []model.PluginInstance{{ID: "p", Type: model.MonolithPlugin, Alloc: a.ID, Info: model.PluginInfo{Topology: model.Topology{"node": n.Name}}}}
		w.State = w.State.With(&n)
	}
	snap := model.Snapshot{
		Key: model.SnapshotKey{Plugin: "p", Name: "s"}, Members: []model.Member{{Source: "disk"}}, Places: []model.Topology{{"node": "one"}}, Bound: true,
	}
	job := *w.State.Job(model.JobKey{ID: "plugin"})
	job.Stopped = true
	staying := func() (nodes []model.NodeID) {
		w.State = w.State.With(new(snap)).With(&job)
		w.plan()
		for a := range w.State.Allocs() {
			if !a.Stop {
				nodes = append(nodes, a.Node)
			}
		}
		return nodes
	}
	require.Equal(t, []model.NodeID{"one"}, staying())
	snap.Ready = true
	require.Empty(t, staying())
}
