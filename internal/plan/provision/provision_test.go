package provision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

var key = model.VolumeKey{Namespace: "default", ID: "v"}

func spec() model.VolumeSpec {
	return model.VolumeSpec{Name: "v", Plugin: "p", MinBytes: 100, Secrets: model.Secrets{"key": "value"}}
}

func creating(t *testing.T) *model.Draft {
	draft := model.NewDraft(model.NewState(&model.Node{ID: "n", Plugins: []model.PluginInstance{
		{ID: "p", Type: model.MonolithPlugin, Info: model.PluginInfo{HasController: true, Creates: true}},
	}}))
	require.Nil(t, provision.Apply(draft, provision.Request{Key: key, Spec: spec(), Work: "create"}))
	return draft
}

func owed(t *testing.T, draft *model.Draft) model.Call {
	calls, _ := provision.Calls(draft.State, model.NewCalls(), time.Time{})
	require.Len(t, calls, 1)
	return calls[0]
}

var made = model.Reply{Storage: &model.Storage{External: "disk", Bytes: 128, Made: true, Context: map[string]string{"pool": "a"}}}

func TestApplyingAgainErasesNothingAndChangesNothingFixed(t *testing.T) {
	draft := creating(t)
	provision.Succeed(draft, owed(t, draft), made, time.Time{})
	for words, change := range map[string]func(*model.VolumeSpec){
		"different name":       func(s *model.VolumeSpec) { s.Name = "w" },
		"different plugin_id":  func(s *model.VolumeSpec) { s.Plugin = "q" },
		"different parameters": func(s *model.VolumeSpec) { s.Parameters = map[string]string{"a": "b"} },
		"different context":    func(s *model.VolumeSpec) { s.Context = map[string]string{"pool": "b"} },
		"requested capacity":   func(s *model.VolumeSpec) { s.MinBytes = 129 },
	} {
		changed := spec()
		change(&changed)
		require.ErrorContains(t, provision.Apply(draft, provision.Request{Key: key, Spec: changed}), words)
	}
	bare := spec()
	bare.Secrets = nil
	require.Nil(t, provision.Apply(draft, provision.Request{Key: key, Spec: bare}))
	require.Equal(t, spec().Secrets, draft.Volume(key).Spec.Secrets)
	require.Equal(t, made.Storage, draft.Volume(key).Storage)

	require.ErrorContains(t, provision.Apply(draft, provision.Request{Key: model.VolumeKey{ID: "other"}, Spec: spec()}), "same storage")
}

func TestOnlyACreateWithoutEffectIsGivenUp(t *testing.T) {
	for first, stays := range map[problem.Code]bool{problem.PluginPrecondition: false, problem.PluginUnanswered: true, problem.PluginFailed: true} {
		draft := creating(t)
		provision.Fail(draft, owed(t, draft), problem.New(first, ""), 1, time.Time{})
		provision.Fail(draft, owed(t, draft), problem.New(problem.PluginRefused, ""), 2, time.Time{})
		require.Equal(t, stays, draft.Volume(key).Exists(), first)
	}
}

func TestDeletingAHalfMadeVolumeSparesStorageThatAnotherNames(t *testing.T) {
	for _, shared := range []bool{false, true} {
		draft := creating(t)
		if shared {
			draft.Put(&model.Volume{Key: model.VolumeKey{ID: "other"}, Spec: spec(), Storage: &model.Storage{External: "disk"}})
		}
		require.Nil(t, provision.Delete(draft, draft.Volume(key), nil, "delete"))
		replay := owed(t, draft)
		require.Equal(t, model.StepCreate, replay.Step)
		provision.Succeed(draft, replay, made, time.Time{})
		if shared {
			require.Nil(t, draft.Volume(key))
		} else {
			require.Equal(t, model.StepDelete, owed(t, draft).Step)
		}
	}
}

func TestWorkInDoubtIsNeverGivenUp(t *testing.T) {
	refusal := problem.New(problem.PluginRefused, "")
	halfMade := creating(t)
	require.Nil(t, provision.Delete(halfMade, halfMade.Volume(key), nil, "delete"))
	provision.Fail(halfMade, owed(t, halfMade), refusal, 1, time.Time{})
	require.True(t, halfMade.Volume(key).Work.Stalled)

	for name, doubt := range map[string]func(*model.Draft){
		"no answer": func(d *model.Draft) {
			provision.Fail(d, owed(t, d), problem.New(problem.PluginUnanswered, ""), 1, time.Time{})
		},
		"new leader": func(d *model.Draft) { provision.Resume(d) },
	} {
		draft := creating(t)
		provision.Succeed(draft, owed(t, draft), made, time.Time{})
		require.Nil(t, provision.Delete(draft, draft.Volume(key), nil, "delete"))
		doubt(draft)
		provision.Fail(draft, owed(t, draft), problem.New(problem.PluginFailed, ""), 5, time.Time{})
		require.True(t, draft.Volume(key).Deleting(), name)
	}
}

func TestAnotherSpecReplacesOneThatIsBeingValidated(t *testing.T) {
	draft := creating(t)
	registered := model.VolumeKey{ID: "registered"}
	for _, external := range []model.ExternalID{"wrong", "right"} {
		request := provision.Request{Key: registered, Spec: model.VolumeSpec{Plugin: "p", External: external}, Register: true}
		require.Nil(t, provision.Apply(draft, request))
		require.Equal(t, external, draft.Volume(registered).Work.Spec.External)
	}
}

func TestADeleteThatFailedDoesNotHappenLater(t *testing.T) {
	for code, goesOn := range map[problem.Code]bool{problem.PluginFailed: false, problem.PluginPrecondition: false, problem.PluginUnanswered: true} {
		draft := creating(t)
		provision.Succeed(draft, owed(t, draft), made, time.Time{})
		require.Nil(t, provision.Delete(draft, draft.Volume(key), nil, "delete"))
		provision.Fail(draft, owed(t, draft), problem.New(code, ""), 5, time.Time{})
		require.Equal(t, goesOn, draft.Volume(key).Deleting(), code)
	}
}
