package model_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestTheCatalogueFollowsTheState(t *testing.T) {
	s, job := model.NewState(&model.Node{ID: "n"}), model.JobKey{Namespace: "default", ID: "j"}
	for _, id := range []model.AllocID{"a", "b", "c"} {
		s = s.With(&model.Alloc{ID: id, Job: job, Node: "n"}).
			With(&model.AllocStatus{ID: id, Services: []model.ServiceStatus{{Name: "web"}, {Name: "web-admin"}, {Name: "db", InConsul: true}}})
	}
	all := s.Services("default", "web")
	require.Len(t, all, 3)
	assert.Len(t, s.Services("", ""), 6)
	assert.Empty(t, s.Services("other", "web"))
	assert.Len(t, s.With(&model.AllocStatus{ID: "a"}).Services("default", "web"), 2)
	assert.Len(t, s.With(&model.Alloc{ID: "a", Job: job, Node: "n", Stop: true}).Services("default", "web"), 2)
	assert.Len(t, s.With(&model.Absence{Node: "n", Left: true}).Services("default", "web"), 3)
	assert.Empty(t, s.With(&model.Absence{Node: "n", Down: true}).Services("default", "web"))

	ranked := model.Choose(all, 9, "key")
	rest := slices.DeleteFunc(all, func(r model.Registration) bool { return r.Alloc == ranked[2].Alloc })
	assert.Equal(t, ranked[:1], model.Choose(rest, 1, "key"), "a choice outlasts the loss of another")
}

func TestWhichChecksHoldUpADeployment(t *testing.T) {
	for demand, enough := range map[model.OnUpdate][]model.CheckHealth{
		model.RequireHealthy: {model.CheckPassing},
		model.IgnoreWarnings: {model.CheckPassing, model.CheckWarning},
		model.IgnoreCheck:    {model.CheckPassing, model.CheckWarning, model.CheckPending, model.CheckCritical},
	} {
		group := &model.Group{Services: []model.ServiceSpec{{Owner: "t", Checks: []model.Check{{ID: "c", OnUpdate: demand}}}}}
		for _, health := range []model.CheckHealth{model.CheckPassing, model.CheckWarning, model.CheckPending, model.CheckCritical} {
			status := model.AllocStatus{Services: []model.ServiceStatus{{Checks: []model.CheckStatus{{ID: "c", Health: health}}}}}
			assert.Equal(t, slices.Contains(enough, health), status.ChecksPass(group), "%s, %s", demand, health)
		}
		assert.Equal(t, demand == model.IgnoreCheck, new(model.AllocStatus).ChecksPass(group))
		assert.True(t, (&model.AllocStatus{Tasks: map[string]model.TaskStatus{"t": {State: model.TaskDead}}}).ChecksPass(group))
	}
}
