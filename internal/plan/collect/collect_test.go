package collect_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/collect"
)

var (
	began = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	key   = model.JobKey{Namespace: "default", ID: "j"}
	disk  = model.Handle{Plugin: "p", External: "e"}
)

const year = 365 * 24 * time.Hour

func job(kind model.JobType, versions uint64, policy model.ReschedulePolicy) model.State {
	s := model.NewState(&model.Node{ID: "n"}, &model.Job{Key: key, Version: versions - 1, Eval: "last"},
		&model.Evaluation{ID: "last", Job: key, Done: true, Created: began})
	for version := range versions {
		s = s.With(&model.JobSpec{Key: key, Version: version, Type: kind, Submitted: began, Groups: []model.Group{{Reschedule: policy}}})
	}
	return s
}

func with(s model.State, a model.Alloc, phase model.Phase) model.State {
	a.Job, a.Node, a.Created = key, "n", began
	return s.With(&a).With(&model.AllocStatus{ID: a.ID, Phase: phase, Changed: began, Released: phase.Final()})
}

func after(t *testing.T, s model.State, elapsed time.Duration) model.State {
	planner := collect.Planner{Limits: collect.Limits{Versions: 2}}
	for {
		draft, _ := planner.Plan(s, began.Add(elapsed))
		require.Less(t, len(draft.Changes()), 64)
		if s = draft.State; draft.Empty() {
			return s
		}
	}
}

func TestAllocationsGoWithAgeOrASweep(t *testing.T) {
	s := job(model.Service, 1, model.ReschedulePolicy{}).With(&model.Evaluation{ID: "old", Job: key, Done: true, Created: began})
	for i := range 100 {
		s = with(s, model.Alloc{ID: model.AllocID(fmt.Sprint(i)), Stop: true, Eval: "old"}, model.Complete)
	}
	draft, wake := new(collect.Planner).Plan(s, began.Add(time.Hour-time.Second))
	require.True(t, draft.Empty())
	require.Equal(t, began.Add(time.Hour), wake)
	for _, tidy := range []model.State{after(t, s, time.Hour), after(t, s.With(&model.Sweep{}), 0)} {
		require.Empty(t, slices.Collect(tidy.Allocs()))
		require.Nil(t, tidy.Eval("old"))
		require.NotNil(t, tidy.Eval("last"))
		require.Nil(t, tidy.Sweep())
	}
	require.NotNil(t, after(t, s.With(&model.Recovery{}), year).Alloc("0"))
}

func TestWhatIsNeededStays(t *testing.T) {
	s := job(model.Service, 1, model.ReschedulePolicy{}).With(&model.Deployment{ID: "d", Job: key, Status: model.DeploymentRunning})
	s = s.With(&model.Attachment{Handle: disk, Node: "n", Former: []model.AllocID{"holder"}})
	s = with(s, model.Alloc{ID: "holder", Stop: true, Claims: []model.Claim{{Handle: disk}}}, model.Complete)
	s = with(s, model.Alloc{ID: "former user", Stop: true, Claims: []model.Claim{{Handle: disk}}}, model.Complete)
	s = with(s, model.Alloc{ID: "out of attempts"}, model.Failed)
	s = with(s, model.Alloc{ID: "stopping", Stop: true}, model.Running)
	s = with(s, model.Alloc{ID: "lost", Stop: true, Lost: true}, model.Running)
	s = with(s, model.Alloc{ID: "deployed", Stop: true, Deployment: "d"}, model.Failed)
	s = with(s, model.Alloc{ID: "handing over", Stop: true, Next: "starting"}, model.Complete)
	s = with(s, model.Alloc{ID: "starting"}, model.Pending)
	tidy := after(t, s, year)
	for a := range s.Allocs() {
		require.Equal(t, a.ID == "former user", tidy.Alloc(a.ID) == nil, a.ID)
	}
}

func TestABatchJobGoesWholeOrNotAtAll(t *testing.T) {
	done := with(job(model.Batch, 1, model.ReschedulePolicy{}), model.Alloc{ID: "a"}, model.Complete)
	require.False(t, after(t, done, 4*time.Hour-time.Second).Job(key).Purged)
	require.True(t, after(t, done, 4*time.Hour).Job(key).Purged)
	require.NotNil(t, after(t, done.With(&model.Sweep{}), 0).Sweep(), "a sweep waits for the purge")

	for name, s := range map[string]model.State{
		"partly running": with(done, model.Alloc{ID: "b", Index: 1}, model.Running),
		"to be retried":  with(job(model.Batch, 1, model.ReschedulePolicy{Attempts: 1}), model.Alloc{ID: "a"}, model.Failed),
		"partly blocked": done.With(&model.Evaluation{ID: "last", Job: key, Done: true, Blocked: []model.Blocked{{Count: 1}}}),
		"holding": with(done, model.Alloc{ID: "a", Claims: []model.Claim{{Handle: disk}}}, model.Complete).
			With(&model.Attachment{Handle: disk, Node: "n", Former: []model.AllocID{"a"}}),
	} {
		tidy := after(t, s, year)
		require.False(t, tidy.Job(key).Purged, name)
		require.NotNil(t, tidy.Alloc("a"), name)
	}
}

func TestVersionsInUseAndTheLastStableOneStay(t *testing.T) {
	s := with(job(model.Service, 8, model.ReschedulePolicy{}), model.Alloc{ID: "a", JobVersion: 1}, model.Running)
	for version, status := range []model.DeploymentStatus{2: model.DeploymentSuccessful, model.DeploymentSuccessful, model.DeploymentRunning, model.DeploymentFailed} {
		s = s.With(&model.Deployment{ID: model.DeploymentID(fmt.Sprint(version)), Job: key, Version: uint64(version), Status: status})
	}
	s = after(t, s, 0)
	var kept []uint64
	for spec := range s.Specs(key) {
		kept = append(kept, spec.Version)
	}
	require.Equal(t, []uint64{1, 3, 4, 6, 7}, kept)
	require.Len(t, slices.Collect(s.Deployments()), 3)
}

func TestADownNodeGoesOnlyIfItHoldsNothing(t *testing.T) {
	down := &model.Absence{Node: "n", Down: true, Since: began}
	purged := func(s model.State, elapsed time.Duration) bool {
		return after(t, s.With(down), elapsed).Absence("n").Purge
	}
	system := with(job(model.System, 1, model.ReschedulePolicy{}), model.Alloc{ID: "a"}, model.Running)
	require.True(t, purged(system, 24*time.Hour))
	require.False(t, purged(system, 23*time.Hour))
	require.False(t, purged(system.With(&model.Attachment{Handle: disk, Node: "n", Phase: model.Stale}), year))
	require.False(t, purged(with(job(model.Service, 1, model.ReschedulePolicy{}), model.Alloc{ID: "a"}, model.Running), year))
}
