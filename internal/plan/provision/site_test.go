package provision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

func onNode(id model.NodeID) model.Topology { return model.Topology{"node": string(id)} }

func threeNodes(kind model.PluginType) *model.Draft {
	draft := model.NewDraft(model.NewState())
	for _, id := range []model.NodeID{"a", "b", "c"} {
		draft.Put(&model.Node{ID: id, Name: string(id), Plugins: []model.PluginInstance{
			{ID: "p", Type: kind, Info: model.PluginInfo{HasController: true, Creates: true, Topology: onNode(id)}},
		}})
	}
	return draft
}

func callees(draft *model.Draft) (nodes []model.NodeID) {
	calls, _ := provision.Calls(draft.State, model.NewCalls(), time.Time{})
	for _, call := range calls {
		nodes = append(nodes, call.Node)
	}
	return nodes
}

func TestACreateStaysWithTheControllerThatBeganIt(t *testing.T) {
	draft := threeNodes(model.MonolithPlugin)
	spec := model.VolumeSpec{Name: "v", Plugin: "p", Topology: &model.TopologyRequest{
		Required: []model.Topology{onNode("b"), onNode("c")}, Preferred: []model.Topology{onNode("c")},
	}}
	require.Nil(t, provision.Apply(draft, provision.Request{Key: model.VolumeKey{ID: "v"}, Spec: spec}))
	require.Equal(t, []model.NodeID{"c"}, callees(draft))

	draft.Put(&model.Absence{Node: "c", Down: true})
	require.Empty(t, callees(draft), "b would make a second volume")

	spec.Name = "w"
	require.Nil(t, provision.Apply(draft, provision.Request{Key: model.VolumeKey{ID: "w"}, Spec: spec}))
	require.Equal(t, []model.NodeID{"b"}, callees(draft))
}

func TestOnlyAControllerOfItsOwnServesAnotherTopology(t *testing.T) {
	v := &model.Volume{Spec: model.VolumeSpec{Plugin: "p"}, Storage: &model.Storage{External: "disk", Topologies: []model.Topology{onNode("b")}}}
	for _, kind := range []model.PluginType{model.MonolithPlugin, model.ControllerPlugin} {
		draft := threeNodes(kind)
		draft.Put(v)
		draft.Put(&model.Absence{Node: "b", Down: true})
		if why := provision.Delete(draft, v, nil, "work"); kind == model.MonolithPlugin {
			require.Equal(t, problem.NodeDown, why.Code)
		} else {
			require.Equal(t, []model.NodeID{"a"}, callees(draft))
		}
	}
}
