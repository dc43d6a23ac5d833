package place

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

var web = model.JobKey{ID: "web"}

// deployed is a world whose job "web" runs a stable version 0.
type deployed struct {
	*world
	group model.Group
}

func deploy(t *testing.T, kind model.JobType, count int, change func(*model.UpdatePolicy)) *deployed {
	w := &deployed{world: newWorld(t, "a", "b", "c"), group: group(count, 10)}
	w.group.Update = model.UpdatePolicy{
		MaxParallel: 1, Stagger: 10 * time.Second, HealthCheck: model.ByChecks,
		MinHealthyTime: 10 * time.Second, HealthyDeadline: time.Minute, ProgressDeadline: time.Hour,
	}
	w.group.Reschedule = model.ReschedulePolicy{Unlimited: true, Delay: time.Second, Growth: model.Constant}
	change(&w.group.Update)
	w.submit("web", kind, w.group)
	w.prove()
	return w
}

// next submits a version whose tasks differ.
func (w *deployed) next() {
	w.group.Tasks = group(0, w.group.Tasks[0].Resources.MemoryMiB+1).Tasks
	w.submit("web", w.State.Spec(web, 0).Type, w.group)
	spec := *w.State.Spec(web, w.State.Job(web).Version)
	spec.Document = json.RawMessage(fmt.Sprint(spec.Version))
	w.State = w.State.With(&spec)
}

func (w *deployed) report(a *model.Alloc, phase model.Phase, task model.TaskStatus) {
	w.State = w.State.With(&model.AllocStatus{ID: a.ID, Phase: phase, Tasks: map[string]model.TaskStatus{"": task}})
}

func (w *deployed) start() {
	for _, a := range w.live("web") {
		if w.State.Status(a.ID).Phase == model.Pending {
			w.report(a, model.Running, model.TaskStatus{State: model.TaskRunning})
		}
	}
	w.plan()
}

func (w *deployed) fail(a *model.Alloc) {
	w.report(a, model.Failed, model.TaskStatus{State: model.TaskDead, Failed: true, Finished: w.Now})
	w.plan()
}

func (w *deployed) pass(d time.Duration) {
	w.Now = w.Now.Add(d)
	w.plan()
}

// prove starts what is pending, and lets it run for min_healthy_time.
func (w *deployed) prove() {
	w.start()
	w.pass(10 * time.Second)
}

func (w *deployed) of(version uint64) []*model.Alloc {
	return slices.DeleteFunc(w.live("web"), func(a *model.Alloc) bool { return a.JobVersion != version })
}

func (w *deployed) runs(counts ...int) {
	w.t.Helper()
	for version, count := range counts {
		require.Len(w.t, w.of(uint64(version)), count, "version %d", version)
	}
}

func (w *deployed) deployment(version uint64) *model.Deployment {
	return w.State.DeploymentOf(web, version)
}

func (w *deployed) promote() error {
	draft := model.NewDraft(w.State)
	if why := Promote(draft, w.deployment(w.State.Job(web).Version), nil, w.Now); why != nil {
		return why
	}
	w.State = draft.State
	w.plan()
	return nil
}

func TestAnUpdateRollsAsAllocationsProveHealthy(t *testing.T) {
	w := deploy(t, model.Service, 5, func(p *model.UpdatePolicy) { p.MaxParallel = 2 })
	require.True(t, w.State.Stable(web, 0))
	w.next()
	w.runs(3, 2)
	w.pass(30 * time.Second)
	w.start()
	w.pass(9 * time.Second)
	w.runs(3, 2)

	w.report(w.of(1)[0], model.Running, model.TaskStatus{State: model.TaskRunning, Restarts: 1})
	w.pass(time.Second)
	w.runs(2, 3)
	w.prove()
	w.runs(0, 5)
	require.False(t, w.State.Stable(web, 1))
	w.prove()
	require.True(t, w.State.Stable(web, 1))
	require.Zero(t, w.plan())
	require.Empty(t, w.planner.timers)
}

func TestALargeDeploymentTakesSeveralTransactions(t *testing.T) {
	w := deploy(t, model.Service, 150, func(p *model.UpdatePolicy) { p.MaxParallel, p.Canary, p.AutoPromote = 60, 60, true })
	w.next()
	w.runs(150, 60)
	w.prove()
	w.runs(30, 120)
	w.prove()
	w.prove()
	require.True(t, w.State.Stable(web, 1))
}

func TestANewLeaderTrustsNoEarlierClock(t *testing.T) {
	for _, skew := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		w := deploy(t, model.Service, 2, func(*model.UpdatePolicy) {})
		w.next()
		w.start()
		w.planner = Planner{}
		w.pass(skew)
		w.runs(1, 1)
		require.True(t, w.deployment(1).Active())
		w.pass(10 * time.Second)
		w.runs(0, 2)
	}
}

func TestCanariesRunBesideTheOldVersionUntilPromoted(t *testing.T) {
	w := deploy(t, model.Service, 3, func(p *model.UpdatePolicy) { p.Canary = 1 })
	require.True(t, w.State.Stable(web, 0), "a first version has no canaries")
	w.next()
	w.runs(3, 1)
	require.ErrorContains(t, w.promote(), "0/1 healthy")
	w.prove()
	w.pass(2 * time.Hour)
	require.True(t, w.deployment(1).Active(), "no deadline runs while it awaits promotion")

	failed := w.of(0)[1]
	w.fail(failed)
	w.pass(time.Second)
	drained := w.of(0)[0]
	w.State = w.State.With(&model.NodeOrder{Node: drained.Node, Ineligible: true, Drain: &model.Drain{}})
	w.plan()
	require.NotEmpty(t, w.State.Alloc(failed.ID).Next)
	require.NotEmpty(t, w.State.Alloc(drained.ID).Next)
	w.runs(3, 1)
	w.prove()

	canary := w.of(1)[0]
	require.NoError(t, w.promote())
	w.runs(1, 2)
	w.prove()
	w.prove()
	w.runs(0, 3)
	require.True(t, w.State.Stable(web, 1))
	require.False(t, w.State.Alloc(canary.ID).Stop)
}

func TestABadCanaryLeavesTheOldVersionAlone(t *testing.T) {
	w := deploy(t, model.Service, 2, func(p *model.UpdatePolicy) { p.Canary, p.AutoPromote = 1, true })
	old := w.of(0)
	w.next()
	w.next()
	require.Equal(t, model.DeploymentCancelled, w.deployment(1).Status)
	w.runs(2, 0, 1)
	w.pass(time.Minute)
	require.Contains(t, w.deployment(2).Why, "healthy_deadline")
	require.Equal(t, old, w.live("web"))
}

func TestAFailedDeploymentRevertsOnce(t *testing.T) {
	w := deploy(t, model.Service, 2, func(p *model.UpdatePolicy) { p.AutoRevert = true })
	untouched := w.of(0)[1]
	w.next()
	w.fail(w.of(1)[0])
	w.pass(time.Second)
	w.runs(1, 1)
	w.fail(w.of(1)[0])
	require.True(t, w.deployment(1).Active(), "a replacement may yet succeed")
	w.pass(time.Hour)
	require.Contains(t, w.deployment(1).Why, "progress deadline")
	require.Equal(t, new(uint64(0)), w.deployment(1).RevertedTo)
	w.runs(0, 0, 2)
	require.False(t, w.State.Alloc(untouched.ID).Stop)
	require.True(t, w.State.Revertible(w.State.Job(web), 0))
	require.False(t, w.State.Revertible(w.State.Job(web), 1))

	w.pass(time.Minute)
	require.Contains(t, w.deployment(2).Why, "not rolling back")
	require.EqualValues(t, 2, w.State.Job(web).Version)
}

func TestAPausedDeploymentReplacesNothingAndNeverRunsOut(t *testing.T) {
	w := deploy(t, model.Service, 2, func(*model.UpdatePolicy) {})
	w.next()
	set := func(status model.DeploymentStatus) {
		d := *w.deployment(1)
		d.Status = status
		w.State = w.State.With(&d)
	}
	set(model.DeploymentPaused)
	w.prove()
	w.pass(2 * time.Hour)
	w.runs(1, 1)
	set(model.DeploymentRunning)
	w.plan()
	w.prove()
	require.True(t, w.State.Stable(web, 1))

	w.State = w.State.With(&model.Job{Key: web, Version: 1, Stopped: true, Purged: true})
	for a := range w.State.Allocs() {
		w.State = w.State.With(&model.AllocStatus{ID: a.ID, Phase: model.Complete, Released: true})
	}
	w.plan()
	require.Empty(t, slices.Collect(w.State.Deployments()))
}

func TestWithoutMaxParallelAllAreReplacedAtOnce(t *testing.T) {
	w := deploy(t, model.Service, 3, func(p *model.UpdatePolicy) { *p = model.UpdatePolicy{} })
	w.next()
	w.runs(0, 3)
	require.Nil(t, w.deployment(1))
}

func TestASystemJobIsStaggered(t *testing.T) {
	w := deploy(t, model.System, 1, func(p *model.UpdatePolicy) { p.MaxParallel = 2 })
	w.next()
	w.pass(time.Hour)
	w.start()
	w.runs(1, 2)
	w.pass(10 * time.Second)
	w.runs(0, 3)
	require.Nil(t, w.deployment(1))
}

func TestAnAllocationIsReplacedOnRequest(t *testing.T) {
	for _, kind := range []model.JobType{model.Service, model.System} {
		w := deploy(t, kind, 1, func(*model.UpdatePolicy) {})
		before, marked := len(w.live("web")), *w.live("web")[0]
		marked.Replace = "asked"
		w.State = w.State.With(&marked)
		w.plan()
		w.runs(before)
		require.EqualValues(t, "asked", w.State.Alloc(w.State.Alloc(marked.ID).Next).Eval)
	}
}

func TestAPreviewCountsTheFirstStep(t *testing.T) {
	for want, g := range map[model.Effects]model.Group{
		{Create: 2, InPlace: 3}:  group(5, 10),
		{Destroy: 2, InPlace: 1}: group(1, 10),
		{Replace: 1, Ignore: 2}:  group(3, 20),
		{Replace: 3}:             group(3, 2000),
	} {
		w := deploy(t, model.Service, 3, func(*model.UpdatePolicy) {})
		g.Update = w.group.Update
		w.State = w.State.With(&model.Job{Key: web, Version: 1, Eval: "e"}).With(&model.Evaluation{ID: "e", Job: web}).
			With(&model.JobSpec{Key: web, Version: 1, Type: model.Service, Datacenters: []string{"dc1"}, Groups: []model.Group{g}})
		preview := Preview(w.Input, web)
		require.Equal(t, want, *preview.Groups["g"])
		require.Equal(t, want.Replace == 3, preview.Blocked != nil)
	}
}
