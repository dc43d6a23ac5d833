// Package periodic decides when a periodic job launches a child. It does no I/O.
package periodic

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/problem"
)

// Launcher is all that a launch depends on, besides the state.
type Launcher struct {
	Now   time.Time
	NewID func() string
	// Document returns the document of the parent's child with that ID.
	Document func(parent *model.JobSpec, id string) json.RawMessage
}

// Plan puts a launch that is due into the draft or, if there is none, says when the next one is.
// Of several that a job has missed, only the last is made up for.
func (l Launcher) Plan(draft *model.Draft) (wake time.Time) {
	if draft.Recovery() != nil {
		return wake
	}
	for launches := range draft.AllLaunches() {
		if !draft.Full() && schedule(draft.State, draft.Job(launches.Job)) == nil {
			draft.Delete(launches)
		}
	}
	for spec := range draft.PeriodicSpecs() {
		// A child is as large as its parent, and several might not fit into one request.
		if !draft.Empty() {
			break
		}
		if job := draft.Job(spec.Key); schedule(draft.State, job) != nil && job.Version == spec.Version {
			wake = model.Earliest(wake, l.follow(draft, job))
		}
	}
	return wake
}

// schedule returns the job's schedule, if it is to be followed.
func schedule(s model.State, job *model.Job) *model.Periodic {
	if job == nil || job.Stopped {
		return nil
	}
	if p := s.Spec(job.Key, job.Version).Periodic; p != nil && !p.Disabled {
		return p
	}
	return nil
}

func (l Launcher) follow(draft *model.Draft, job *model.Job) (wake time.Time) {
	spec, was := draft.Spec(job.Key, job.Version), draft.Launches(job.Key)
	calendar, err := Parse(*spec.Periodic)
	if err != nil {
		return wake // The submission has parsed it.
	}
	next := model.Launches{Job: job.Key, Schedule: *spec.Periodic, Last: spec.Submitted}
	known := was != nil && reflect.DeepEqual(was.Schedule, next.Schedule)
	if known {
		next.Last = was.Last
	}
	if wake = calendar.Next(next.Last); wake.IsZero() || wake.After(l.Now) {
		if !known {
			draft.Put(&next)
			draft.DependOn(job)
		}
		return wake
	}
	if next.Last = calendar.latest(next.Last, l.Now); next.Last.IsZero() {
		next.Last = wake
	}
	if next.Skipped = obstacle(draft.State, spec); next.Skipped == "" {
		l.launch(draft, spec, next.Last)
	}
	draft.Put(&next)
	draft.DependOn(job)
	return calendar.Next(next.Last)
}

// obstacle says why a launch is skipped, or is empty. Children that share a volume take
// turns, and only one of them queues for it.
func obstacle(s model.State, parent *model.JobSpec) string {
	for child := range s.Children(parent.Key) {
		if parent.Periodic.NoOverlap && !place.Finished(s, child) {
			return fmt.Sprintf("%q had not finished, and prohibit_overlap is set", child.Key.ID)
		}
		if eval := s.Eval(child.Eval); eval != nil {
			if i := slices.IndexFunc(eval.Blocked, func(b model.Blocked) bool { return b.Problem.Volume != "" }); i >= 0 {
				return fmt.Sprintf("%q was still waiting for volume %q", child.Key.ID, eval.Blocked[i].Problem.Volume)
			}
		}
	}
	return ""
}

// Force launches a child now, whatever the schedule and the other children say.
func (l Launcher) Force(draft *model.Draft, key model.JobKey) (*model.Job, *problem.Problem) {
	job := draft.Job(key)
	if job == nil || job.Purged {
		return nil, problem.New(problem.NotFound, "job %q not found", key.ID)
	}
	switch spec := draft.Spec(key, job.Version); {
	case spec.Periodic == nil:
		return nil, problem.New(problem.Invalid, "job %q is not periodic", key.ID).Fix("Submit it again to run it again.")
	case job.Stopped:
		return nil, problem.New(problem.Conflict, "job %q is stopped", key.ID).Fix("Submit it again first.")
	default:
		draft.DependOn(job)
		child := l.launch(draft, spec, l.Now)
		if child.Stopped {
			return nil, problem.New(problem.Conflict, "job %q was launched and stopped within this second", child.Key.ID).Fix("Try again.")
		}
		return child, nil
	}
}

// launch returns the child of that second, which it makes unless it exists.
func (l Launcher) launch(draft *model.Draft, parent *model.JobSpec, at time.Time) *model.Job {
	key := model.JobKey{Namespace: parent.Key.Namespace, ID: parent.Key.ID + model.ChildInfix + strconv.FormatInt(at.Unix(), 10)}
	if child := draft.Job(key); child != nil {
		return child
	}
	spec := *parent
	spec.Revision, spec.Key, spec.Name, spec.Version, spec.Submitted = model.Revision{}, key, key.ID, 0, l.Now
	spec.Periodic, spec.Launched, spec.Document, spec.Source = nil, true, l.Document(parent, key.ID), nil
	child := &model.Job{Key: key, Eval: model.EvalID(l.NewID())}
	draft.Put(&spec)
	draft.Put(child)
	draft.Put(&model.Evaluation{ID: child.Eval, Job: key, Created: l.Now})
	return child
}
