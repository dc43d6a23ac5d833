package provision_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

func TestADeleteWaitsForAUseThatTurnsUpAfterIt(t *testing.T) {
	spec := model.VolumeSpec{Plugin: "p"}
	v := &model.Volume{Spec: spec, Storage: &model.Storage{External: "disk"}, Work: &model.VolumeWork{Step: model.StepDelete, Spec: spec}}
	node := &model.Node{ID: "a", Plugins: []model.PluginInstance{{ID: "p", Type: model.MonolithPlugin}}}
	for phase, want := range map[model.AttachPhase]int{model.Releasing: 0, model.Stale: 1} {
		state := model.NewState(v, node, &model.Attachment{Handle: v.Handle(), Node: "a", Phase: phase, Stray: true})
		calls, _ := provision.Calls(state, model.NewCalls(), time.Time{})
		require.Len(t, calls, want, phase)
	}
}

// holding returns a draft with a plugin of those abilities, and a volume "v" of one byte.
func holding(info model.PluginInfo, mutable map[string]string) *model.Draft {
	return model.NewDraft(model.NewState(
		&model.Node{ID: "a", Plugins: []model.PluginInstance{{ID: "p", Type: model.MonolithPlugin, Info: info}}},
		&model.Volume{
			Key: model.VolumeKey{ID: "v"}, Spec: model.VolumeSpec{Plugin: "p", External: "disk", Mutable: mutable},
			Storage: &model.Storage{External: "disk", Bytes: 1, Mutable: mutable},
		},
	))
}

func registerAs(draft *model.Draft, id string, spec model.VolumeSpec) *problem.Problem {
	spec.Plugin, spec.External = "p", "disk"
	return provision.Apply(draft, provision.Request{Key: model.VolumeKey{ID: id}, Spec: spec, Register: true})
}

func callsOf(draft *model.Draft) []model.Call {
	calls, _ := provision.Calls(draft.State, model.NewCalls(), time.Time{})
	return calls
}

func TestAModificationThatMayHaveLandedIsUndone(t *testing.T) {
	slow, fast := map[string]string{"tier": "slow"}, map[string]string{"tier": "fast"}
	draft := holding(model.PluginInfo{Modifies: true}, slow)
	require.Nil(t, registerAs(draft, "v", model.VolumeSpec{Mutable: slow}))
	require.Empty(t, callsOf(draft))

	require.Nil(t, registerAs(draft, "v", model.VolumeSpec{Mutable: fast}))
	provision.Fail(draft, callsOf(draft)[0], problem.New(problem.PluginUnanswered, "timed out"), 1, time.Time{})
	require.Nil(t, registerAs(draft, "v", model.VolumeSpec{Mutable: slow}))
	require.Len(t, callsOf(draft), 1)
	provision.Succeed(draft, callsOf(draft)[0], model.Reply{}, time.Time{})
	require.Empty(t, callsOf(draft))
}

func TestAnotherNameDoesNotCancelWhatTheNodesOwe(t *testing.T) {
	for _, byController := range []bool{true, false} {
		draft := holding(model.PluginInfo{Expands: byController, NodeExpands: true, ExpandsOnline: true}, nil)
		require.Nil(t, registerAs(draft, "v", model.VolumeSpec{MinBytes: 10}))
		for _, call := range callsOf(draft) {
			provision.Succeed(draft, call, model.Reply{Bytes: 10, NodeMustGrow: true}, time.Time{})
		}
		for _, bytes := range []int64{0, 0, 5} {
			require.Nil(t, registerAs(draft, "alias", model.VolumeSpec{MinBytes: bytes}))
			require.EqualValues(t, 10, draft.Guard(model.Handle{Plugin: "p", External: "disk"}).Grow.Bytes)
		}
	}
}

func TestARefusedOfflineGrowthIsNotRepeatedBeneathAMount(t *testing.T) {
	for attaches, repeats := range map[bool]int{true: 1, false: 0} {
		draft := holding(model.PluginInfo{Expands: true, Attaches: attaches}, nil)
		require.Nil(t, registerAs(draft, "v", model.VolumeSpec{MinBytes: 10}))
		provision.Fail(draft, callsOf(draft)[0], problem.New(problem.PluginRefused, "no"), 1, time.Time{})
		require.Len(t, callsOf(draft), repeats)
		require.Nil(t, registerAs(draft, "v", model.VolumeSpec{MinBytes: 10}))
		require.Len(t, callsOf(draft), 1)
	}
}

func TestProtectionAndADeleteCannotBothWin(t *testing.T) {
	draft := holding(model.PluginInfo{Creates: true}, nil)
	rival, v := model.NewDraft(draft.State), draft.Volume(model.VolumeKey{ID: "v"})
	require.Nil(t, registerAs(rival, "alias", model.VolumeSpec{Protect: true}))
	require.Nil(t, provision.Delete(draft, v, nil, "work"))
	for _, d := range []*model.Draft{draft, rival} {
		require.True(t, slices.ContainsFunc(d.Changes(), func(c model.Change) bool { return c.Write && c.Path == d.Guard(v.Handle()).Path() }))
	}
	require.ErrorContains(t, registerAs(draft, "alias", model.VolumeSpec{Protect: true}), "being deleted")
}
