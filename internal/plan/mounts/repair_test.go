package mounts_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

func TestWhatIsRepaired(t *testing.T) {
	const alive, gone, hung, failing, dead = model.MountAlive, model.MountGone, model.MountHung, model.MountFailing, model.MountDead
	for name, c := range map[string]struct {
		host, task model.MountState
		round      mounts.Round
		repairs    int // in 20 rounds
	}{
		"well":                              {host: alive, task: alive},
		"dead":                              {host: dead, task: dead, repairs: 10},
		"dead, with no plugin":              {host: dead, task: dead, round: mounts.Round{Futile: true}},
		"dead for the task alone":           {host: alive, task: dead, repairs: 10},
		"gone for the host alone":           {host: gone, task: alive},
		"gone, with a lease":                {host: gone, task: alive, round: mounts.Round{Leased: true}, repairs: 10},
		"gone, and the task is unseen":      {host: gone, repairs: 10},
		"failing":                           {host: failing, task: failing, repairs: 1},
		"hung":                              {host: hung, task: hung},
		"hung and inaccessible":             {host: hung, task: hung, round: mounts.Round{Inaccessible: true}},
		"inaccessible, which is tried once": {host: alive, task: alive, round: mounts.Round{Inaccessible: true}, repairs: 1},
	} {
		var vigil mounts.Vigil
		c.round.Seen = map[model.AllocID]mounts.Seen{"a": {Host: model.Sight{State: c.host}, Task: model.Sight{State: c.task}}}
		repairs := 0
		for range 20 {
			repairs += len(vigil.Judge(c.round, time.Now()).Repair)
		}
		require.Equal(t, c.repairs, repairs, name)
	}
}

func TestOnlyAnAnswerTakesBackAPluginsWord(t *testing.T) {
	alive := model.Sight{State: model.MountAlive}
	seen := map[model.AllocID]mounts.Seen{"a": {Host: alive, Task: alive}}
	for unanswered, want := range map[bool]int{true: 1, false: 3} {
		var vigil mounts.Vigil
		repairs := 0
		for range 3 {
			for range 10 {
				repairs += len(vigil.Judge(mounts.Round{Seen: seen, Inaccessible: true}, time.Now()).Repair)
			}
			vigil.Judge(mounts.Round{Seen: seen, Unanswered: unanswered}, time.Now())
		}
		require.Equal(t, want, repairs)
	}
}

func TestRepairsBackOffAndAreForgotten(t *testing.T) {
	var vigil mounts.Vigil
	now := time.Now()
	require.Equal(t, []time.Duration{0, 2 * time.Second, 4 * time.Second, 0},
		[]time.Duration{vigil.Repair(now), vigil.Repair(now), vigil.Repair(now), vigil.Repair(now.Add(time.Hour))})
}

func TestAStageIsMadeAgainOnlyOnceItsLastUserHasStopped(t *testing.T) {
	have := mounts.NewHave()
	have.Stage, have.Published["a"], have.Published["b"] = mounts.Done, mounts.Done, mounts.Done
	want := mounts.Want{Attached: true, Stages: true, Users: []model.AllocID{"a", "b"}, Running: map[model.AllocID]bool{"b": true}}
	drain := func() (steps []model.Step) {
		for action, ok, _ := mounts.Next(&have, want, time.Now()); ok; action, ok, _ = mounts.Next(&have, want, time.Now()) {
			have.Begin(action)
			have.Succeed(action)
			steps = append(steps, action.Step)
		}
		return steps
	}
	have.Condemn("a")
	have.Condemn("b")
	require.Equal(t, []model.Step{model.StepUnpublish}, drain())
	want.Running = nil
	require.Equal(t, []model.Step{model.StepUnpublish, model.StepUnstage, model.StepStage, model.StepPublish, model.StepPublish}, drain())
}

func TestAStreakOfFailures(t *testing.T) {
	now := time.Now()
	failing := func(at time.Time, code problem.Code, volumes string, thenSuccess bool) bool {
		var streak mounts.Streak
		for _, id := range volumes {
			streak.Note(model.Handle{External: model.ExternalID(id)}, problem.New(code, "no"), now)
		}
		if thenSuccess {
			streak.Note(model.Handle{}, nil, now)
		}
		_, failing := streak.Failing(at)
		return failing
	}
	require.True(t, failing(now, problem.PluginFailed, "aba", false))
	require.True(t, failing(now, problem.PluginUnanswered, "aaaaaa", false))
	require.False(t, failing(now, problem.PluginFailed, "aaa", false))
	require.False(t, failing(now, problem.PluginRefused, "abababab", false))
	require.False(t, failing(now, problem.PluginFailed, "aba", true))
	require.False(t, failing(now.Add(time.Hour), problem.PluginFailed, "aba", false))
}
