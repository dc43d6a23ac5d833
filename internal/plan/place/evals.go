package place

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// evalGrace is how long a purged job's evaluations stay, for clients that watch one.
const evalGrace = time.Minute

// answerEvals records what waits in the job's latest evaluation, and closes older ones.
func (j *jobPlan) answerEvals() {
	for eval := range j.draft.JobEvals(j.job.Key) {
		var blocked []model.Blocked
		if eval.ID == j.job.Eval {
			blocked = j.dated(eval.Blocked)
		}
		if j.draft.Full() || eval.Done && slices.Equal(eval.Blocked, blocked) {
			continue
		}
		answered := *eval
		answered.Done, answered.Blocked = true, blocked
		j.draft.Put(&answered)
	}
}

// dated gives each reason the time since which its group has been waiting for the like.
func (j *jobPlan) dated(earlier []model.Blocked) []model.Blocked {
	blocked := slices.Clone(j.blocked)
	for i := range blocked {
		why := &blocked[i].Problem
		for _, e := range earlier {
			if e.Group == blocked[i].Group && why.Since.IsZero() {
				why = why.Continuing(e.Problem)
			}
		}
		blocked[i].Problem = *why.Dated(j.Now)
	}
	return blocked
}

// purge removes a purged job once its allocations hold nothing. The current version
// goes last, with the job, since every pass reads it.
func (j *jobPlan) purge() {
	if !j.job.Purged {
		return
	}
	allocs := slices.Collect(j.draft.JobAllocs(j.job.Key))
	if slices.ContainsFunc(allocs, func(a *model.Alloc) bool { return !j.draft.Settled(a) }) {
		return
	}
	j.draft.DependOn(j.job)
	for _, a := range allocs {
		if j.draft.Full() {
			return
		}
		j.draft.Delete(j.draft.Status(a.ID))
		j.draft.Delete(a)
	}
	for d := range j.draft.JobDeployments(j.job.Key) {
		if j.draft.Full() {
			return
		}
		j.draft.Delete(d)
	}
	for spec := range j.draft.Specs(j.job.Key) {
		if j.draft.Full() {
			return
		}
		j.draft.Delete(spec)
	}
	j.draft.Delete(j.draft.Annals(j.job.Key))
	j.draft.Delete(j.job)
}

// collectEval removes an evaluation whose job is gone.
func (p *pass) collectEval(eval *model.Evaluation) {
	switch due := eval.Created.Add(evalGrace); {
	case p.draft.Job(eval.Job) != nil:
	case p.Now.Before(due):
		p.wake = model.Earliest(p.wake, due)
	default:
		p.draft.Delete(eval)
	}
}
