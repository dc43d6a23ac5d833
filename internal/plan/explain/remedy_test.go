package explain_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
)

var (
	volume = model.VolumeKey{Namespace: model.DefaultNamespace, ID: "v"}
	handle = model.Handle{Plugin: "p", External: "disk"}
	job    = model.JobKey{Namespace: model.DefaultNamespace, ID: "db"}
)

func with(s model.State, records ...model.Record) model.State {
	for _, r := range records {
		s = s.With(r)
	}
	return s
}

func node(id model.NodeID) *model.Node {
	return &model.Node{ID: id, Name: "alpha", Plugins: []model.PluginInstance{{ID: "p", Type: model.MonolithPlugin}}}
}

func TestTheCommandForAnAbsentNodeIsOneThatWorks(t *testing.T) {
	command := func(s model.State) string { return explain.Plugin(s, "p", explain.Everything).Paths[0].Root().Command }
	s := with(model.NewState(), node("old"))
	require.Empty(t, command(s.With(&model.Absence{Node: "old", Left: true})), "its tasks still run")
	require.Equal(t, "berth node purge alpha", command(s.With(&model.Absence{Node: "old", Down: true, Fenced: true})))
	s = s.With(&model.Absence{Node: "old", Down: true})
	require.Equal(t, "berth node fence alpha", command(s))
	require.Equal(t, "berth node fence old", command(s.With(node("new"))), "the name would be refused")
}

func TestDetachIsSuggestedOnlyWhereItIsAccepted(t *testing.T) {
	claims := []model.Claim{{Volume: volume, Handle: handle}}
	stopped := &model.Alloc{ID: "stopped", Job: job, Group: "main", Node: "a", Claims: claims, Stop: true}
	refusal := problem.New(problem.PluginNotFound, "the call failed").At("v", "alpha", string(model.StepUnpublish))
	s := with(model.NewState(), node("a"), stopped,
		&model.Volume{Key: volume, Spec: model.VolumeSpec{Plugin: "p"}, Storage: &model.Storage{External: "disk"}},
		&model.AllocStatus{ID: "stopped", Phase: model.Complete, Waits: []problem.Problem{*refusal}},
		&model.Attachment{Handle: handle, Node: "a", Volume: volume, Phase: model.Attached, Users: []model.AllocID{"stopped", "neighbour"}})
	command := func(s model.State) string {
		return explain.Alloc(s, stopped, explain.Everything).Paths[0].Root().Command
	}
	require.Equal(t, "berth volume detach v alpha", command(s))
	require.Empty(t, command(s.With(&model.Alloc{ID: "neighbour", Job: job, Group: "main", Node: "a", Claims: claims})))
}
