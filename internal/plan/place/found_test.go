package place

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestAStopThatARestoreForgotLeavesNoSlotEmpty(t *testing.T) {
	for kind, live := range map[model.JobType]int{model.Service: 1, model.System: 1, model.Batch: 0} {
		w := newWorld(t, "a")
		w.submit("job", kind, group(1, 10))
		w.State = w.State.With(&model.AllocStatus{ID: w.live("job")[0].ID, Phase: model.Complete, Released: true})
		w.plan()
		require.Len(t, w.live("job"), live, kind)
	}
}

// withMonoliths runs a plugin whose controllers each know only their own node, on nodes "one" and "two".
func withMonoliths(t *testing.T) *world {
	w, g := newWorld(t, "one", "two"), group(1, 10)
	g.Tasks[0].Plugin = &model.PluginTask{ID: "p", Type: model.MonolithPlugin}
	w.submit("plugin", model.System, g)
	for a := range w.State.Allocs() {
		n := *w.State.Node(a.Node)
		info := model.PluginInfo{Creates: true, Topology: model.Topology{"node": n.Name}}
		n.Plugins = []model.PluginInstance{{ID: "p", Type: model.MonolithPlugin, Alloc: a.ID, Info: info}}
		w.State = w.State.With(&n)
	}
	return w
}

// drained drains the node beside the volume, and reports whether its plugin is stopped.
func (w *world) drained(node model.NodeID, v model.Volume) bool {
	v.Key.ID, v.Spec.Plugin = "v", "p"
	w.State = w.State.With(&v).With(&model.NodeOrder{Node: node, Ineligible: true, Drain: &model.Drain{Started: w.Now}})
	w.plan()
	return !slices.ContainsFunc(w.live("plugin"), func(a *model.Alloc) bool { return a.Node == node })
}

func TestAnotherNodesMonolithIsNoStandIn(t *testing.T) {
	one := model.Topology{"node": "one"}
	storage := &model.Storage{External: "disk", Topologies: []model.Topology{one}}
	for name, v := range map[string]model.Volume{
		"create":    {Work: &model.VolumeWork{Step: model.StepCreate, Site: one}},
		"delete":    {Work: &model.VolumeWork{Step: model.StepDelete}, Storage: storage},
		"ephemeral": {Origin: &model.Origin{Ephemeral: true, Alloc: "ended"}, Storage: storage},
	} {
		require.False(t, withMonoliths(t).drained("one", v), name)
		require.True(t, withMonoliths(t).drained("two", v), name)
	}
}

func TestAnEphemeralVolumeThatHasStalledKeepsNoPlugin(t *testing.T) {
	for _, stalled := range []bool{false, true} {
		work := &model.VolumeWork{Step: model.StepDelete, Site: model.Topology{"node": "one"}, Stalled: stalled, Uncertain: true}
		require.Equal(t, stalled, withMonoliths(t).drained("one", model.Volume{Origin: &model.Origin{Ephemeral: true}, Work: work}))
	}
}

func TestAProtectedEphemeralVolumeKeepsNoPlugin(t *testing.T) {
	require.True(t, withMonoliths(t).drained("one", model.Volume{
		Spec: model.VolumeSpec{Protect: true}, Origin: &model.Origin{Ephemeral: true, Alloc: "ended"},
		Storage: &model.Storage{External: "disk", Topologies: []model.Topology{{"node": "one"}}},
	}))
}

func TestAnUnusedEphemeralVolumeOnADrainingNodeGoes(t *testing.T) {
	for node, goes := range map[model.NodeID]bool{"one": true, "two": false} {
		w := withMonoliths(t)
		w.submit("waits", model.Service, group(1, 2000))
		w.drained(node, model.Volume{
			Origin:  &model.Origin{Job: model.JobKey{ID: "waits"}, Group: "g", Ephemeral: true},
			Storage: &model.Storage{External: "disk", Topologies: []model.Topology{{"node": "one"}}},
		})
		require.Equal(t, goes, w.State.Volume(model.VolumeKey{ID: "v"}).Deleting(), node)
	}
}

func TestAnOutdatedAllocationThatCannotStartMakesWayForANewOne(t *testing.T) {
	for phase, stays := range map[model.Phase]bool{model.Running: true, model.Pending: false} {
		w := newWorld(t, "a")
		w.submit("db", model.Service, group(2, 400))
		old := *w.live("db")[1]
		w.submit("db", model.Service, group(2, 1001))
		old.Claims = []model.Claim{{Capability: model.Capability{Use: model.Use{Access: model.SingleNodeWriter}}}}
		current := *w.live("db")[0]
		current.JobVersion, current.Claims = 1, old.Claims
		w.State = w.State.With(&old).With(&current).With(&model.AllocStatus{ID: old.ID, Phase: phase})
		w.plan()
		require.Equal(t, stays, w.State.Live(w.State.Alloc(old.ID)), phase)
	}
}

func TestAPluginOutlastsAStoppedUserWhoseAttachmentMayBeOnItsWay(t *testing.T) {
	for _, released := range []bool{false, true} {
		w := withMonoliths(t)
		w.submit("db", model.Service, group(1, 10))
		v := model.Volume{Key: model.VolumeKey{ID: "v"}, Storage: &model.Storage{External: "disk"}}
		user := *w.live("db")[0]
		user.Node, user.Stop, user.Next = "one", true, "other"
		user.Claims = []model.Claim{{Volume: v.Key, Handle: model.Handle{Plugin: "p", External: "disk"}}}
		w.State = w.State.With(&user).With(&model.AllocStatus{ID: user.ID, Phase: model.Complete, Released: released})
		require.Equal(t, released, w.drained("one", v))
	}
}
