package snapshot

import (
	"slices"
	"time"

	"github.com/hashicorp/cronexpr"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// failureLife is how long a snapshot that failed stays in listings.
	failureLife = 24 * time.Hour
	// mostCounted bounds the missed runs that one transaction counts.
	mostCounted = 10000
)

// Plan puts into the draft the runs that are due and the pruning that is owed, and says when
// it next has something to do.
func Plan(draft *model.Draft, now time.Time, newID func() string) (wake time.Time) {
	if draft.Recovery() != nil {
		return wake
	}
	for runs := range draft.AllRuns() {
		if v := draft.Volume(runs.Volume); !draft.Full() && (v == nil || v.Storage == nil || v.Spec.Schedule.Cron == "" || v.Series() != runs.Series) {
			draft.Delete(runs)
		}
	}
	wake = collect(draft, now)
	for v := range draft.ScheduledVolumes() {
		if draft.Full() {
			break
		}
		wake = model.Earliest(wake, run(draft, v, now, newID))
		prune(draft, v)
	}
	return wake
}

// collect drops the records that only tell of a failure. A failed run goes into its schedule's account.
func collect(draft *model.Draft, now time.Time) (wake time.Time) {
	for snap := range draft.BusySnapshots() {
		if snap.Step() != "" || draft.Full() {
			continue
		}
		runs := draft.Runs(model.VolumeKey{Namespace: snap.Namespace, ID: snap.Members[0].Volume})
		switch due := snap.Asked.Add(failureLife); {
		case runs != nil && runs.Series == snap.Series:
			next := *runs
			next.Failed, next.LastFailed, next.Failure = runs.Failed+1, snap.Asked, snap.Failure
			draft.Put(&next)
			draft.Delete(snap)
		case now.Before(due):
			wake = model.Earliest(wake, due)
		default:
			draft.Delete(snap)
		}
	}
	return wake
}

// run makes the latest run that is due, and counts those before it as missed. A run that
// cannot be made stays due.
func run(draft *model.Draft, v *model.Volume, now time.Time, newID func() string) (wake time.Time) {
	runs := model.Runs{Volume: v.Key, Series: v.Series()}
	if stored := draft.Runs(v.Key); stored != nil {
		runs = *stored
	}
	if cron := v.Spec.Schedule.Cron; runs.Cron != cron {
		runs.Cron, runs.Next = cron, following(cron)(v.Changed)
		draft.Put(new(runs))
		draft.DependOn(v)
	}
	if runs.Next.IsZero() || runs.Next.After(now) {
		return runs.Next
	}
	if Obstacle(draft.State, v) != nil {
		return time.Time{}
	}
	after, due := following(runs.Cron), runs.Next
	for counted := 0; ; counted++ {
		if runs.Next = after(due); runs.Next.IsZero() || runs.Next.After(now) {
			break
		}
		runs.Missed, runs.LastMissed, due = runs.Missed+1, due, runs.Next
		if counted == mostCounted {
			draft.Put(&runs)
			return now
		}
	}
	request := Request{Namespace: v.Key.Namespace, Volumes: []string{v.Key.ID}, Name: stamp(v.Key, due), ID: newID(), Now: due}
	switch snap, why := Create(draft, request); {
	case why != nil:
		runs.Failed, runs.LastFailed, runs.Failure = runs.Failed+1, due, why
	case snap.Life == request.ID:
		ours := *snap
		ours.Series = runs.Series
		draft.Put(&ours)
	}
	draft.Put(&runs)
	return runs.Next
}

// following returns the function that gives the run after a time, or zero if there is none.
func following(cron string) func(time.Time) time.Time {
	expression, err := cronexpr.Parse(cron)
	return func(t time.Time) time.Time {
		if err != nil {
			return time.Time{}
		}
		return expression.Next(t.UTC())
	}
}

// Obstacle says what would keep a run of the volume's schedule from starting, or returns nil.
func Obstacle(s model.State, v *model.Volume) *problem.Problem {
	for snap := range s.SeriesSnapshots(v.Series()) {
		if snap.Step() == model.StepSnapshot {
			return Wait(s, snap)
		}
	}
	_, _, why := describe(s, Request{Namespace: v.Key.Namespace, Volumes: []string{v.Key.ID}})
	return why
}

// prune deletes the schedule's own snapshots for which there are enough newer ones that are ready.
func prune(draft *model.Draft, v *model.Volume) {
	var good []*model.Snapshot
	for snap := range draft.SeriesSnapshots(v.Series()) {
		if snap.Ready && snap.Removal == nil {
			good = append(good, snap)
		}
	}
	keep := max(v.Spec.Schedule.Keep, 1)
	if len(good) <= keep || v.Deleting() {
		return
	}
	slices.SortFunc(good, func(a, b *model.Snapshot) int { return b.Asked.Compare(a.Asked) })
	for _, snap := range good[keep:] {
		if draft.Full() || draft.Restoring(snap) != nil {
			continue
		}
		doomed := *snap
		doomed.Removal, doomed.Effort = &model.Removal{}, model.Effort{}
		draft.Put(&doomed)
		// Neither a larger keep nor a user's delete of the newest may cross this.
		draft.DependOn(v)
		draft.DependOn(good[0])
	}
}
