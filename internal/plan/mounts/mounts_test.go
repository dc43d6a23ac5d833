package mounts_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

var now = time.Unix(1000, 0)

// converge lets every due action succeed, and lists them.
func converge(have *mounts.Have, want mounts.Want, at time.Time) string {
	var done []string
	for {
		action, ok, _ := mounts.Next(have, want, at)
		if !ok {
			return strings.Join(done, ", ")
		}
		have.Begin(action)
		have.Succeed(action)
		done = append(done, strings.TrimSpace(string(action.Step)+" "+string(action.Alloc)))
	}
}

func users(ids ...model.AllocID) mounts.Want {
	return mounts.Want{Attached: true, Stages: true, Users: ids}
}

func TestUsersShareOneStage(t *testing.T) {
	have := mounts.NewHave()
	assert.Equal(t, "stage, publish a, publish b", converge(&have, users("a", "b"), now))
	assert.Equal(t, "unpublish a, publish c", converge(&have, users("b", "c"), now))
	assert.Equal(t, "unpublish b, unpublish c", converge(&have, users(), now))
	assert.Equal(t, "unstage", converge(&have, mounts.Want{}, now))
	assert.True(t, have.Nothing())
}

func TestWhatIsUncertainIsRepeatedOrUndone(t *testing.T) {
	for calls, want := range map[string]mounts.Want{"stage, publish a": users("a"), "unpublish a, unstage": {}} {
		have := mounts.NewHave()
		have.Stage, have.Published["a"] = mounts.Uncertain, mounts.Uncertain
		assert.Equal(t, calls, converge(&have, want, now))
	}
}

func TestNothingIsUndoneBeneathAProcess(t *testing.T) {
	have := mounts.NewHave()
	converge(&have, users("a"), now)
	assert.Empty(t, converge(&have, mounts.Want{Running: map[model.AllocID]bool{"a": true}}, now))
	assert.Equal(t, "unpublish a, unstage", converge(&have, mounts.Want{}, now))
}

func TestAPhantomIsMadeAgainAfterAPause(t *testing.T) {
	for running, calls := range map[bool]string{false: "unpublish a, unstage, stage", true: "stage"} {
		have, want := mounts.NewHave(), users("a")
		converge(&have, want, now)
		want.Running = map[model.AllocID]bool{"a": running}
		have.Fail(mounts.Action{Step: model.StepVerify, Alloc: "a"}, "", problem.New(problem.PhantomMount, ""), now)
		assert.Equal(t, calls, converge(&have, want, now))
		assert.Equal(t, "publish a", converge(&have, want, now.Add(time.Second)))
	}
}

func TestAFailingUnpublishHoldsUpOnlyTheUnstage(t *testing.T) {
	have := mounts.NewHave()
	converge(&have, users("a"), now)
	stuck := mounts.Action{Step: model.StepUnpublish, Alloc: "a"}
	have.Begin(stuck)
	have.Fail(stuck, "", problem.New(problem.PluginFailed, ""), now)
	assert.Equal(t, "publish b", converge(&have, users("b"), now))
	assert.Equal(t, "unpublish b", converge(&have, mounts.Want{}, now))
	assert.Equal(t, "unpublish a, unstage", converge(&have, mounts.Want{}, now.Add(time.Second)))
}
