// Package collect decides which records nothing needs any more, and when they go. It does no I/O.
package collect

import (
	"cmp"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
)

// Limits say how long each kind is kept after it has ended. Zero is the default.
type Limits struct {
	// Eval is for evaluations and allocations, and BatchEval for those of jobs that finish.
	Eval, BatchEval time.Duration
	Job, Node       time.Duration
	// Versions is how many versions of a job stay, besides those that are needed.
	Versions int
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Eval: cmp.Or(l.Eval, time.Hour), BatchEval: cmp.Or(l.BatchEval, 24*time.Hour),
		Job: cmp.Or(l.Job, 4*time.Hour), Node: cmp.Or(l.Node, 24*time.Hour), Versions: cmp.Or(l.Versions, 6),
	}
}

type collector struct {
	*model.Draft
	limits Limits
	now    time.Time
	wake   time.Time
}

// Planner remembers what it has settled, from one transaction to the next.
type Planner struct {
	Limits Limits
	jobs   model.Agenda[*model.Job]
}

// Notice must be told of every change of the state between two plans.
func (p *Planner) Notice(t model.Touch) { p.jobs.Notice(t) }

// Plan returns the next transaction, and when something else comes of age. One
// transaction may not hold all that is to do; planning on its result continues the work.
func (p *Planner) Plan(s model.State, now time.Time) (draft *model.Draft, wake time.Time) {
	c := &collector{Draft: model.NewDraft(s), limits: p.Limits.withDefaults(), now: now}
	if s.Recovery() != nil {
		*p = Planner{Limits: p.Limits}
		return c.Draft, wake
	}
	c.wake = p.jobs.Work(c.Draft, s.Jobs(), now, func(job *model.Job) time.Time {
		if c.wake = (time.Time{}); !job.Purged {
			c.job(job)
		}
		return c.wake
	})
	for absence := range s.Absences() {
		if !c.Full() && absence.Down && !absence.Spared && !absence.Purge && c.idle(absence.Node) && c.old(absence.Since, c.limits.Node) {
			presence.Collect(c.Draft, s.Node(absence.Node))
		}
	}
	if sweep := s.Sweep(); sweep != nil && c.Empty() && !c.purging() {
		c.Delete(sweep)
	}
	return c.Draft, c.wake
}

// purging reports whether the scheduler is about to remove a job.
func (c *collector) purging() bool {
	for job := range c.Jobs() {
		if job.Purged && c.settled(job) {
			return true
		}
	}
	return false
}

// old reports whether what ended then has reached the age, and otherwise wakes the caller when it does.
func (c *collector) old(ended time.Time, age time.Duration) bool {
	due := ended.Add(age)
	if c.Sweep() != nil || !c.now.Before(due) {
		return true
	}
	c.wake = model.Earliest(c.wake, due)
	return false
}

// idle reports whether the node holds nothing. A system job's allocation is never moved
// off a node that is down, so it counts only if it has a volume.
func (c *collector) idle(node model.NodeID) bool {
	for range c.NodeAttachments(node) {
		return false
	}
	for a := range c.NodeAllocs(node) {
		if !c.Settled(a) && (len(a.Claims) > 0 || !c.Spec(a.Job, a.JobVersion).Type.PerNode()) {
			return false
		}
	}
	return c.Node(node) != nil
}
