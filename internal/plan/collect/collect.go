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

// Plan returns the next transaction, and when something else comes of age. One
// transaction may not hold all that is to do; planning on its result continues the work.
func Plan(s model.State, limits Limits, now time.Time) (draft *model.Draft, wake time.Time) {
	c := &collector{Draft: model.NewDraft(s), limits: limits.withDefaults(), now: now}
	if s.Recovery() != nil {
		return c.Draft, wake
	}
	purging := false
	for job := range s.Jobs() {
		if job.Purged {
			purging = purging || c.settled(job)
		} else if !c.Full() {
			c.job(job)
		}
	}
	for absence := range s.Absences() {
		if !c.Full() && absence.Down && !absence.Spared && !absence.Purge && c.idle(absence.Node) && c.old(absence.Since, c.limits.Node) {
			presence.Collect(c.Draft, s.Node(absence.Node))
		}
	}
	if sweep := s.Sweep(); sweep != nil && c.Empty() && !purging {
		c.Delete(sweep)
	}
	return c.Draft, c.wake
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
