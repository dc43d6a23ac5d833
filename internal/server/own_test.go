package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestANodeIsBelievedOnlyAboutPluginsThatItWasGiven(t *testing.T) {
	task := model.Task{Plugin: &model.PluginTask{ID: "p", Type: model.NodePlugin}}
	state := model.NewState(&model.JobSpec{Groups: []model.Group{{Tasks: []model.Task{task}}}},
		&model.Alloc{ID: "own", Node: "a"}, &model.Alloc{ID: "other", Node: "b"})
	given := model.PluginInstance{ID: "p", Type: model.NodePlugin, Alloc: "own"}
	require.Equal(t, []model.PluginInstance{given}, credible(state, &model.Node{ID: "a", Plugins: []model.PluginInstance{
		given,
		{ID: "p", Type: model.ControllerPlugin, Alloc: "own"},
		{ID: "p", Type: model.NodePlugin, Alloc: "own", Fencing: model.FencingDetach},
		{ID: "p", Type: model.NodePlugin, Alloc: "other"},
		{ID: "q", Type: model.NodePlugin, Alloc: "own"},
		{ID: "p", Type: model.NodePlugin, Alloc: "none"},
	}}).Plugins)
}

func TestClaimingAMountYieldsNoSecrets(t *testing.T) {
	secrets := model.Secrets{"key": "hunter2"}
	state := model.NewState(
		&model.Attachment{Node: "a", Handle: model.Handle{External: "claimed"}, Phase: model.Releasing, Secrets: secrets, Stray: true},
		&model.Attachment{Node: "a", Handle: model.Handle{External: "given"}, Phase: model.Attached, Secrets: secrets},
	)
	sent := discreet(assignment(state, "a")).Attachments
	require.Empty(t, sent[0].Attachment.Secrets)
	require.Equal(t, secrets, sent[1].Attachment.Secrets)
}
