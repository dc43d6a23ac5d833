package snapshot_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

func scheduled(t *testing.T, cron string, keep int) *world {
	w := newWorld(t)
	w.change("a", func(v *model.Volume) { v.Spec.Schedule = model.Schedule{Cron: cron, Keep: keep} })
	return w
}

// plan plans until nothing changes, at that many hours after the start.
func (w *world) plan(hours int) time.Time {
	for {
		w.Draft = model.NewDraft(w.State)
		if wake := snapshot.Plan(w.Draft, start.Add(time.Duration(hours)*time.Hour), w.id); w.Empty() {
			return wake
		}
	}
}

// settle also lets every call succeed.
func (w *world) settle(hours int) {
	for w.plan(hours); len(w.calls()) > 0; w.plan(hours) {
		w.answer(w.calls()[0], true)
	}
}

func (w *world) names() (all []string) {
	for snap := range w.Snapshots() {
		all = append(all, snap.Key.Name)
	}
	return all
}

func TestEachRunIsMadeOnceAndAnOutageCostsAllButTheLast(t *testing.T) {
	w := scheduled(t, "0 * * * *", 9)
	require.Equal(t, start.Add(30*time.Minute), w.plan(0))
	require.Empty(t, w.names())
	w.settle(1)
	w.settle(1)
	w.settle(5)
	w.settle(2) // A leader whose clock is behind.
	require.Equal(t, []string{"a-20300101-010000", "a-20300101-050000"}, w.names())
	require.Equal(t, 3, w.Runs(key("a")).Missed)
	require.Equal(t, 4, w.Runs(key("a")).LastMissed.Hour())
}

func TestALongOutageIsCountedInParts(t *testing.T) {
	w := scheduled(t, "* * * * * * *", 9)
	w.settle(3)
	require.Equal(t, []string{"a-20300101-033000"}, w.names())
	require.Equal(t, 3*3600-1, w.Runs(key("a")).Missed)
}

func TestARunWaitsForItsPluginAndForTheRunBefore(t *testing.T) {
	w := scheduled(t, "0 * * * *", 9)
	w.Delete(w.Node("one"))
	w.plan(1)
	require.Empty(t, w.names())
	require.Equal(t, problem.PluginMissing, snapshot.Obstacle(w.State, w.Volume(key("a"))).Code)
	w.plugin(able)
	w.plan(1)
	w.plan(2)
	require.Len(t, w.names(), 1)
	w.settle(2)
	require.Len(t, w.names(), 2)
	require.Zero(t, w.Runs(key("a")).Missed)
}

func TestFailedRunsAreCountedAndPruneNothing(t *testing.T) {
	w := scheduled(t, "0 * * * *", 1)
	w.settle(1)
	w.plan(2)
	w.fail(model.StepSnapshot, problem.SnapshotFailed)
	w.plan(3)
	w.answer(w.owed(model.StepSnapshot), false)
	w.plan(3)
	w.fail(model.StepSnapshot, problem.SnapshotFailed)
	w.settle(3)
	require.Equal(t, []string{"a-20300101-010000"}, w.names())
	require.Equal(t, 2, w.Runs(key("a")).Failed)
	w.settle(4)
	require.Equal(t, []string{"a-20300101-040000"}, w.names())
}

func TestPruningSparesWhatIsNotItsOwnOrIsBeingRead(t *testing.T) {
	w := scheduled(t, "0 * * * *", 1)
	w.take("a-20300101-020000", "a")
	w.settle(1)
	require.Nil(t, w.create(model.VolumeSpec{Source: model.Source{Snapshot: "a-20300101-010000"}}))
	for hour := range 5 {
		w.settle(hour)
	}
	require.Equal(t, []string{"a-20300101-010000", "a-20300101-020000", "a-20300101-040000"}, w.names())
	w.Delete(w.Volume(key("new")))
	w.settle(4)
	require.Equal(t, []string{"a-20300101-020000", "a-20300101-040000"}, w.names())

	// Another volume takes the ID, and the plugin gives it the same external ID.
	w.change("a", func(v *model.Volume) { v.Created, v.Changed = start.Add(4*time.Hour), start.Add(4*time.Hour) })
	w.settle(5)
	w.settle(6)
	require.Equal(t, []string{"a-20300101-020000", "a-20300101-040000", "a-20300101-060000"}, w.names())

	w.change("a", func(v *model.Volume) { v.Spec.Schedule = model.Schedule{} })
	w.settle(9)
	require.Len(t, w.names(), 3)
	require.Nil(t, w.Runs(key("a")))
}
