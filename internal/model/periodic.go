package model

import (
	"iter"
	"strings"
	"time"
)

// Sysbatch is a batch job that runs once on each node.
const Sysbatch JobType = "sysbatch"

// PerNode reports whether a group runs on each node, and not a number of times.
func (t JobType) PerNode() bool { return t == System || t == Sysbatch }

// Finite reports whether a task that succeeds is done.
func (t JobType) Finite() bool { return t == Batch || t == Sysbatch }

// Periodic is a job's schedule. Such a job has no allocations: each launch is a job of its own.
type Periodic struct {
	Crons     []string
	Zone      string
	NoOverlap bool `json:",omitempty"`
	Disabled  bool `json:",omitempty"`
}

// ChildInfix stands between a periodic job's ID and the time of a launch, in the child's ID.
const ChildInfix = "/periodic-"

// Launches is how far a periodic job's schedule has been followed. It is written with each
// child, so no leader repeats or misses what another has launched.
type Launches struct {
	Revision
	Job      JobKey
	Schedule Periodic
	// Last is the latest time that has been launched or skipped, or else when the schedule began.
	Last time.Time
	// Skipped says why nothing was launched then.
	Skipped string `json:",omitempty"`
}

// Path implements [Record].
func (l *Launches) Path() string { return "launches/" + l.Job.path() }

// Launches returns the job's record, or nil while its schedule is not followed.
func (s State) Launches(key JobKey) *Launches { return get[*Launches](s, (&Launches{Job: key}).Path()) }

// AllLaunches lists the records of all schedules.
func (s State) AllLaunches() iter.Seq[*Launches] { return list[*Launches](s, "launches") }

// DispatchInfix is ChildInfix for the child of a parameterized job.
const DispatchInfix = "/dispatch-"

// IsParent reports whether the job has children in place of allocations.
func (s *JobSpec) IsParent() bool { return s.Periodic != nil || s.Parameterized }

// ParentOf is the part of a child's ID that names its parent, or empty.
func ParentOf(id string) string {
	return id[:max(strings.LastIndex(id, ChildInfix), strings.LastIndex(id, DispatchInfix), 0)]
}

// Parent is the ID of the job that launched this one, or empty.
func (s *JobSpec) Parent() string {
	if !s.Launched {
		return ""
	}
	return ParentOf(s.Key.ID)
}

// Children lists the jobs that a job has launched, without the purged ones.
func (s State) Children(parent JobKey) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		first := Job{Key: JobKey{Namespace: parent.Namespace, ID: parent.ID + "/"}}
		s.reads.note("job/" + join(parent.Namespace))
		s.walk(first.Path(), func(r Record) bool {
			job, ok := r.(*Job)
			return !ok || job.Purged || s.Spec(job.Key, job.Version).Parent() != parent.ID || yield(job)
		})
	}
}
