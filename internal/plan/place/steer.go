package place

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// members lists the allocations of a group that the deployment has placed or updated.
func members(s model.State, d *model.Deployment, group string) iter.Seq[*model.Alloc] {
	return func(yield func(*model.Alloc) bool) {
		for a := range s.JobAllocs(d.Job) {
			if a.Deployment == d.ID && a.Group == group && !yield(a) {
				return
			}
		}
	}
}

// Promote lets the new version replace the old in the groups or, if none is named, in all
// that have canaries. It changes nothing unless all of their canaries are healthy.
func Promote(draft *model.Draft, d *model.Deployment, groups []string, now time.Time) *problem.Problem {
	for _, name := range groups {
		if !d.Groups[name].Unpromoted() {
			return problem.New(problem.Invalid, "the deployment has no canaries to promote in group %q", name)
		}
	}
	promoted := *d
	promoted.Groups, promoted.Changed = maps.Clone(d.Groups), now
	for _, name := range slices.Sorted(maps.Keys(d.Groups)) {
		rollout, healthy := d.Groups[name], 0
		if !rollout.Unpromoted() || len(groups) > 0 && !slices.Contains(groups, name) {
			continue
		}
		for a := range members(draft.State, d, name) {
			if a.Canary && a.Healthy() && draft.Live(a) {
				healthy++
			}
		}
		if healthy < rollout.Canaries {
			return problem.New(problem.Conflict, "group %q has %d/%d healthy canaries", name, healthy, rollout.Canaries).
				Fix("Wait until `berth deployment status` shows them all healthy.")
		}
		rollout.Promoted = true
		promoted.Groups[name] = rollout
	}
	if maps.Equal(promoted.Groups, d.Groups) {
		return problem.New(problem.Invalid, "the deployment has no canaries to promote")
	}
	draft.Put(&promoted)
	return nil
}

// Fail ends the deployment. If a group asks for that, the last stable version becomes the
// job's next in the same transaction, unless it is the very job that has just failed.
func Fail(draft *model.Draft, d *model.Deployment, why string, now time.Time, eval model.EvalID) {
	failed := *d
	failed.Status, failed.Why, failed.Changed = model.DeploymentFailed, why, now
	job, stable := draft.Job(d.Job), draft.LastStable(d.Job)
	draft.DependOn(job)
	reverts := slices.ContainsFunc(slices.Collect(maps.Values(d.Groups)), func(r model.Rollout) bool { return r.Policy.AutoRevert })
	switch {
	case !reverts || job.Stopped || job.Version != d.Version:
	case stable == nil:
		failed.Why += " - no stable job version to auto revert to"
	case bytes.Equal(stable.Document, draft.Spec(d.Job, d.Version).Document):
		failed.Why += fmt.Sprintf(" - not rolling back to stable job version %d as current job has same specification", stable.Version)
	default:
		failed.Why += fmt.Sprintf(" - rolling back to job version %d", stable.Version)
		failed.RevertedTo = new(stable.Version)
		spec, reverted := *stable, *job
		spec.Revision, spec.Version, spec.Submitted = model.Revision{}, job.Version+1, now
		reverted.Version, reverted.Eval = spec.Version, eval
		draft.Put(&spec)
		draft.Put(&reverted)
		draft.Put(&model.Evaluation{ID: eval, Job: job.Key, Created: now})
	}
	draft.Put(&failed)
}
