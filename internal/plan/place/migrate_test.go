package place

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
)

// draining is a world in which four running allocations have begun to leave the node "a".
func draining(t *testing.T, policy model.MigratePolicy) *deployed {
	w := &deployed{world: newWorld(t, "a"), group: group(4, 10)}
	w.group.Migrate = policy
	w.submit("web", model.Service, w.group)
	w.start()
	w.State, w.Connected["b"] = w.State.With(newWorld(t, "b").State.Node("b")), true
	w.State = w.State.With(&model.NodeOrder{Node: "a", Ineligible: true, Drain: &model.Drain{Deadline: w.Now.Add(time.Hour)}})
	w.plan()
	return w
}

// leftAfter lets the time pass, and counts what is still on the node "a".
func (w *deployed) leftAfter(period time.Duration) int {
	w.Now = w.Now.Add(period)
	w.plan()
	return len(slices.DeleteFunc(w.live("web"), func(a *model.Alloc) bool { return a.Node != "a" }))
}

func TestMigratePacesADrain(t *testing.T) {
	require.Zero(t, draining(t, model.MigratePolicy{}).leftAfter(0))
	require.Equal(t, 2, draining(t, model.MigratePolicy{MaxParallel: 2, HealthyDeadline: time.Minute}).leftAfter(0))

	w := draining(t, model.MigratePolicy{MaxParallel: 1, MinHealthyTime: 10 * time.Second, HealthyDeadline: time.Minute})
	require.Equal(t, w.Now.Add(time.Minute), w.plan())
	require.Equal(t, 3, w.leftAfter(20*time.Second), "the first replacement has not started")
	w.start()
	w.plan()
	require.Equal(t, 3, w.leftAfter(9*time.Second))
	require.Equal(t, 2, w.leftAfter(time.Second))
	require.Equal(t, 2, w.leftAfter(59*time.Second))
	require.Equal(t, 1, w.leftAfter(time.Second), "a replacement that never starts holds the others up only until its deadline")

	w = draining(t, model.MigratePolicy{MaxParallel: 1, HealthyDeadline: 2 * time.Hour})
	require.Equal(t, 3, w.leftAfter(59*time.Minute))
	require.Zero(t, w.leftAfter(time.Minute), "the drain's deadline ends the waiting")
}

func TestAnAllocationThatWaitsItsTurnToMoveSaysSo(t *testing.T) {
	w := draining(t, model.MigratePolicy{MaxParallel: 1, MinHealthyTime: 10 * time.Second, HealthyDeadline: time.Minute})
	w.start()
	require.Equal(t, 3, w.leftAfter(0))
	for _, a := range w.live("web") {
		if waits := attach.Waits(w.State, a); a.Node == "a" {
			require.Len(t, waits, 1)
			require.Regexp(t, `waits its turn.*moves 1 of group .* well for 10s.*-force`, waits[0].Error())
		} else {
			require.Empty(t, waits)
		}
	}
}

func TestAGroupThatStaysWhenLostIsReplacedOnlyOnceItsNodeIsGivenUp(t *testing.T) {
	w := newWorld(t, "a")
	g := group(1, 10)
	w.submit("web", model.Service, g)
	g.StaysWhenLost = true
	w.submit("db", model.Service, g)
	w.State, w.Connected["b"] = w.State.With(newWorld(t, "b").State.Node("b")), true

	w.lose(&model.Absence{Node: "a", Down: true})
	require.EqualValues(t, "b", w.live("web")[0].Node)
	require.EqualValues(t, "a", w.live("db")[0].Node)
	require.Contains(t, w.blocked("db")[0].Problem.Message, "forbids a replacement")

	w.lose(&model.Absence{Node: "a", Down: true, Fenced: true})
	require.EqualValues(t, "b", w.live("db")[0].Node)
}
