package collect

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/place"
)

// job collects a dead batch job whole, since without its allocations it would run again.
// Of any other it collects the past.
func (c *collector) job(job *model.Job) {
	age := c.limits.Eval
	if c.Spec(job.Key, job.Version).Type.Finite() {
		age = c.limits.BatchEval
		if place.Finished(c.State, job) && c.settled(job) && c.old(c.lastActive(job), c.limits.Job) {
			purged := *job
			purged.Stopped, purged.Purged = true, true
			c.Put(&purged)
			return
		}
	}
	evals, versions := map[model.EvalID]bool{job.Eval: true}, map[uint64]bool{}
	for a := range c.JobAllocs(job.Key) {
		if !c.Full() && c.spent(job, a) && c.old(c.ended(a), age) {
			c.DependOn(job)
			c.Delete(c.Status(a.ID))
			c.Delete(a)
		} else {
			evals[a.Eval], versions[a.JobVersion] = true, true
		}
	}
	for eval := range c.JobEvals(job.Key) {
		if !c.Full() && eval.Done && !evals[eval.ID] && c.old(eval.Created, age) {
			c.Delete(eval)
		}
	}
	specs := slices.Collect(c.Specs(job.Key))
	for _, spec := range specs[:max(len(specs)-c.limits.Versions, 0)] {
		if !c.Full() && !versions[spec.Version] && !c.Revertible(job, spec.Version) {
			c.DependOn(job)
			c.Delete(spec)
			if d := c.DeploymentOf(job.Key, spec.Version); d != nil {
				c.Delete(d)
			}
		}
	}
}

// spent reports whether nothing needs the allocation's record. One that the scheduler has not
// stopped fills its slot: it tells that the work is done, or how often it has failed.
func (c *collector) spent(job *model.Job, a *model.Alloc) bool {
	if !a.Stop || !c.gone(a) || c.Deployment(a.Deployment).Active() {
		return false
	}
	if next := c.Alloc(a.Next); next != nil {
		// A successor that has not started may yet take over its files.
		return !c.Live(next) || c.Status(next.ID).Phase != model.Pending
	}
	// A successor that is still to be placed goes by it.
	eval := c.Eval(job.Eval)
	return a.Next != "" || eval == nil || eval.Done && len(eval.Blocked) == 0
}

// gone is [model.State.Settled], except that a lost allocation stays while its node may return to clean it up.
func (c *collector) gone(a *model.Alloc) bool {
	return c.Settled(a) && (c.Status(a.ID).Released || c.Node(a.Node) == nil)
}

func (c *collector) settled(job *model.Job) bool {
	for a := range c.JobAllocs(job.Key) {
		if !c.gone(a) {
			return false
		}
	}
	return true
}

func (c *collector) ended(a *model.Alloc) time.Time {
	return slices.MaxFunc([]time.Time{a.Created, c.Status(a.ID).Changed, c.Status(a.ID).Finished()}, time.Time.Compare)
}

func (c *collector) lastActive(job *model.Job) time.Time {
	times := []time.Time{c.Spec(job.Key, job.Version).Submitted}
	if eval := c.Eval(job.Eval); eval != nil {
		times = append(times, eval.Created)
	}
	for a := range c.JobAllocs(job.Key) {
		times = append(times, c.ended(a))
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
