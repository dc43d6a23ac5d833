package periodic_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/periodic"
	"github.com/berth-project/berth/internal/problem"
)

var (
	began  = time.Date(2030, 3, 1, 0, 30, 0, 0, time.UTC)
	parent = model.JobKey{Namespace: "team", ID: "a/b"}
)

type world struct {
	model.State
	t    *testing.T
	wake time.Time
}

func newWorld(t *testing.T, schedule model.Periodic) *world {
	w := &world{State: model.NewState(), t: t}
	w.submit(0, schedule, began)
	return w
}

func (w *world) submit(version uint64, schedule model.Periodic, at time.Time) {
	w.State = w.With(&model.Job{Key: parent, Version: version}).
		With(&model.JobSpec{Key: parent, Version: version, Type: model.Batch, Submitted: at, Periodic: &schedule})
}

func launcher(now time.Time) periodic.Launcher {
	return periodic.Launcher{Now: now, NewID: now.String, Document: func(*model.JobSpec, string) json.RawMessage { return nil }}
}

// at plans until nothing is left to do, and returns the time of each child.
func (w *world) at(elapsed time.Duration) (launches []time.Duration) {
	for empty := false; !empty; {
		draft := model.NewDraft(w.State)
		w.wake = launcher(began.Add(elapsed)).Plan(draft)
		w.State, empty = draft.State, draft.Empty()
	}
	for child := range w.Children(parent) {
		var second int64
		_, err := fmt.Sscan(strings.TrimPrefix(child.Key.ID, "a/b/periodic-"), &second)
		require.NoError(w.t, err)
		launches = append(launches, time.Unix(second, 0).Sub(began))
	}
	return launches
}

func (w *world) answer(blocked ...model.Blocked) {
	for eval := range w.Evals() {
		w.State = w.With(&model.Evaluation{ID: eval.ID, Job: eval.Job, Done: true, Blocked: blocked})
	}
}

func hourly() model.Periodic { return model.Periodic{Crons: []string{"@hourly"}, Zone: "UTC"} }

const half, hour = 30 * time.Minute, time.Hour

func TestEachLaunchHappensOnceAndAnOutageIsMadeUpForOnce(t *testing.T) {
	w := newWorld(t, hourly())
	require.Empty(t, w.at(half-time.Nanosecond))
	require.True(t, w.wake.Equal(began.Add(half)))
	require.Equal(t, []time.Duration{half}, w.at(half))
	require.Equal(t, []time.Duration{half}, w.at(0), "a leader whose clock is behind")
	require.Equal(t, []time.Duration{half, 999*hour + half}, w.at(1000*hour))

	for child := range w.Children(parent) {
		w.State = w.Without(child.Path())
	}
	require.Empty(t, w.at(1000*hour), "a collected child is not launched again")
}

func TestANewVersionKeepsItsPlaceButANewScheduleBeginsAnew(t *testing.T) {
	w := newWorld(t, hourly())
	w.at(0)
	w.submit(1, hourly(), began.Add(half+time.Second))
	require.Equal(t, []time.Duration{half}, w.at(half+time.Second))
	w.submit(2, model.Periodic{Crons: []string{"0 1 * * *", "45 * * * *"}, Zone: "UTC"}, began.Add(5*hour))
	require.Len(t, w.at(5*hour), 1)
	require.Len(t, w.at(5*hour+half), 2)
}

func TestNothingIsLaunchedWhileDisabledStoppedOrRecovering(t *testing.T) {
	disabled := hourly()
	disabled.Disabled = true
	for _, obstacle := range []model.Record{
		&model.JobSpec{Key: parent, Periodic: &disabled}, &model.Job{Key: parent, Stopped: true}, &model.Recovery{},
	} {
		w := newWorld(t, hourly())
		w.at(0)
		w.State = w.With(obstacle)
		require.Empty(t, w.at(hour), obstacle.Path())
	}
}

func TestOverlap(t *testing.T) {
	schedule := hourly()
	schedule.NoOverlap = true
	w := newWorld(t, schedule)
	w.at(hour)
	require.Len(t, w.at(2*hour), 1)
	require.Contains(t, w.Launches(parent).Skipped, "prohibit_overlap")
	w.answer()
	require.Len(t, w.at(2*hour), 1, "a skipped launch is not made up for")
	require.Len(t, w.at(3*hour), 2)

	draft := model.NewDraft(w.State)
	child, why := launcher(began.Add(3*hour)).Force(draft, parent)
	require.Nil(t, why)
	require.Equal(t, parent.ID, draft.Spec(child.Key, 0).Parent())
	require.Nil(t, w.Job(child.Key))
}

func TestOnlyOneChildQueuesForAVolume(t *testing.T) {
	w := newWorld(t, hourly())
	w.at(hour)
	w.answer(model.Blocked{Problem: problem.Problem{Code: problem.NoNode}})
	require.Len(t, w.at(2*hour), 2)
	w.answer(model.Blocked{Problem: problem.Problem{Code: problem.VolumeInUse, Volume: "data"}})
	require.Len(t, w.at(3*hour), 2)
	require.Contains(t, w.Launches(parent).Skipped, `volume "data"`)
}

func TestCalendars(t *testing.T) {
	paris, err := periodic.Parse(model.Periodic{Crons: []string{"0 9 * * *"}, Zone: "Europe/Paris"})
	require.NoError(t, err)
	require.Equal(t, 8, paris.Next(began).UTC().Hour())
	require.Equal(t, 7, paris.Next(began.AddDate(0, 2, 0)).UTC().Hour())
	for _, bad := range []model.Periodic{
		{Zone: "Mars"}, {Zone: "Local"}, {Crons: []string{"often"}}, {Crons: []string{"30-10 * * * *"}},
		{Crons: []string{"0 0 * NOV-FEB *"}}, {Crons: []string{"0 0 31 2 *"}},
	} {
		_, err := periodic.Parse(bad)
		require.Error(t, err, bad)
	}
}
