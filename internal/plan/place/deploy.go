package place

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// openDeployment cancels what a stop or a new version has overtaken, and sees to it that the
// current version has its deployment. It comes first, so that no allocation is placed outside one.
func (j *jobPlan) openDeployment() {
	for d := range j.draft.ActiveDeployments(j.job.Key) {
		switch {
		case j.job.Stopped:
			j.conclude(d, model.DeploymentCancelled, "Cancelled because job is stopped")
		case d.Version != j.job.Version:
			j.conclude(d, model.DeploymentCancelled, "Cancelled due to newer version of job")
		}
	}
	j.deployment = j.draft.DeploymentOf(j.job.Key, j.job.Version)
	if j.deployment != nil || j.job.Stopped || j.spec.Type != model.Service {
		return
	}
	groups := map[string]model.Rollout{}
	for i := range j.spec.Groups {
		if group := &j.spec.Groups[i]; group.Update.MaxParallel > 0 && group.Count > 0 {
			rollout := model.Rollout{Policy: group.Update, Total: group.Count}
			if group.Update.Canary > 0 && j.replacesAny(group) {
				rollout.Canaries = group.Update.Canary
			}
			groups[group.Name] = rollout
		}
	}
	if len(groups) > 0 {
		j.record(&model.Deployment{
			ID: model.DeploymentID(j.NewID()), Job: j.job.Key, Version: j.job.Version, Eval: j.job.Eval,
			Created: j.Now, Status: model.DeploymentRunning, Groups: groups,
		})
	}
}

// replacesAny reports whether the group has a live allocation that cannot be updated in place.
func (j *jobPlan) replacesAny(group *model.Group) bool {
	for a := range j.draft.JobAllocs(j.job.Key) {
		if a.Group == group.Name && !a.Canary && a.Index < group.Count && j.draft.Live(a) && !j.unchanged(group, a) {
			return true
		}
	}
	return false
}

func (j *jobPlan) record(d *model.Deployment) {
	d.Changed = j.Now
	j.draft.Put(d)
	j.draft.DependOn(j.job)
	if d.Version == j.job.Version {
		j.deployment = d
	}
}

func (j *jobPlan) conclude(d *model.Deployment, status model.DeploymentStatus, why string) {
	ended := *d
	ended.Status, ended.Why = status, why
	j.record(&ended)
}

// advanceDeployment counts what the pass has left, and promotes, ends or fails the deployment.
func (j *jobPlan) advanceDeployment() {
	if !j.deployment.Active() {
		return
	}
	j.tally()
	d := j.deployment
	if d.Status == model.DeploymentPaused {
		return
	}
	done, automatic := true, true
	for _, name := range slices.Sorted(maps.Keys(d.Groups)) {
		rollout := d.Groups[name]
		reached, why := j.standing(name, rollout)
		if why != "" {
			Fail(j.draft, d, why, j.Now, model.EvalID(j.NewID()))
			return
		}
		done = done && reached && !rollout.Unpromoted()
		automatic = automatic && (!rollout.Unpromoted() || rollout.Policy.AutoPromote)
	}
	if done {
		j.conclude(d, model.DeploymentSuccessful, "")
	} else if automatic {
		_ = Promote(j.draft, d, nil, j.Now) // It refuses until the canaries are healthy.
	}
}

func (j *jobPlan) tally() {
	counted := *j.deployment
	counted.Groups = map[string]model.Rollout{}
	for name, rollout := range j.deployment.Groups {
		rollout.Placed, rollout.Healthy, rollout.Unhealthy = 0, 0, 0
		for a := range members(j.draft.State, j.deployment, name) {
			rollout.Placed++
			if a.Healthy() {
				rollout.Healthy++
			} else if a.Unhealthy() {
				rollout.Unhealthy++
			}
		}
		counted.Groups[name] = rollout
	}
	if !maps.Equal(counted.Groups, j.deployment.Groups) {
		j.record(&counted)
	}
}

// standing reports whether the group has all the healthy allocations that it may have for
// now, or says why it never will. An unhealthy one that is to be rescheduled leaves hope.
func (j *jobPlan) standing(name string, rollout model.Rollout) (reached bool, failure string) {
	healthy, trouble := 0, ""
	for a := range members(j.draft.State, j.deployment, name) {
		switch {
		case a.Stop:
		case a.Healthy() && j.draft.Live(a):
			healthy++
		case a.Unhealthy():
			trouble = fmt.Sprintf("allocation %s: %s", a.ID.Short(), a.Health.Why)
			if rollout.Policy.ProgressDeadline == 0 || !j.mayRecover(a) {
				return false, "Failed due to unhealthy allocations: " + trouble
			}
		}
	}
	wanted := rollout.Total
	if rollout.Unpromoted() {
		wanted = rollout.Canaries
	}
	progress := timer{what: "progress", deployment: j.deployment.ID, subject: name, round: rollout.Healthy}
	if healthy >= wanted || rollout.Placed == 0 || rollout.Policy.ProgressDeadline == 0 || !j.lasted(progress, rollout.Policy.ProgressDeadline) {
		return healthy >= wanted, ""
	}
	if trouble == "" {
		trouble = j.holdUp(name, rollout.Policy)
	}
	return false, "Failed due to progress deadline: " + trouble
}

// mayRecover reports whether an unhealthy allocation has failed, or is failing, and will be replaced.
func (j *jobPlan) mayRecover(a *model.Alloc) bool {
	status, policy := j.draft.Status(a.ID), j.draft.AllocGroup(a).Reschedule
	failing := status.Phase == model.Failed || slices.ContainsFunc(slices.Collect(maps.Values(status.Tasks)), func(t model.TaskStatus) bool { return t.Failed })
	return failing && (policy.Unlimited || len(relevant(policy, a, status.Finished())) < policy.Attempts)
}

// holdUp says why the group makes no progress.
func (j *jobPlan) holdUp(name string, policy model.UpdatePolicy) string {
	for a := range members(j.draft.State, j.deployment, name) {
		if a.Health != nil || a.Stop {
			continue
		}
		if lack := j.lack(a, policy.HealthCheck == model.ByChecks); lack != "" {
			return fmt.Sprintf("allocation %s: %s", a.ID.Short(), lack)
		}
	}
	for _, blocked := range j.blocked {
		if blocked.Group == name {
			return fmt.Sprintf("group %q has no place: %s", name, blocked.Problem.Summary())
		}
	}
	return fmt.Sprintf("no allocation of group %q became healthy in %v", name, policy.ProgressDeadline)
}
