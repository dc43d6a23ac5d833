package place

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// planCanaries runs the deployment's canaries beside the old allocations. Once promoted, each
// takes over the slot of its index. Those of a deployment that has ended are not kept.
func (j *jobPlan) planCanaries(group *model.Group) {
	d := j.deployment
	if d == nil {
		return
	}
	rollout := d.Groups[group.Name]
	for index := 0; index < rollout.Canaries && !j.draft.Full(); index++ {
		s := slot{group: group.Name, index: index, canary: true}
		switch canary := j.latest[s]; {
		case rollout.Promoted:
			if canary != nil && !canary.Stop && index < group.Count {
				j.takeOver(canary)
			}
		case !d.Active() || canary == nil && d.Status == model.DeploymentPaused:
		default:
			j.beside = true
			if why := j.fill(group, s); why != nil {
				j.block(group, why)
			}
			j.beside = false
		}
	}
}

func (j *jobPlan) takeOver(canary *model.Alloc) {
	s, promoted := slot{group: canary.Group, index: canary.Index}, *canary
	promoted.Canary = false
	j.put(&promoted)
	if old := j.latest[s]; old != nil {
		j.succeed(old, &promoted)
	}
	j.latest[s] = &promoted
}

// enrol makes the allocation one that the running deployment waits for.
func (j *jobPlan) enrol(a *model.Alloc) {
	if d := j.deployment; d.Active() && d.Version == a.JobVersion && d.Groups[a.Group].Total > 0 {
		a.Deployment, a.Health = d.ID, nil
	}
}

// fillHeld looks after a slot while the new version may not spread: whatever takes an old
// allocation away, its replacement runs the same old version.
func (j *jobPlan) fillHeld(group *model.Group, s slot) *problem.Problem {
	current := j.latest[s]
	if current == nil || current.StopReason == reasonUnwanted || current.StopReason == reasonStopped {
		// A slow start is no reason to leave a job short for good.
		if j.deployment.Active() || j.deployment.Groups[group.Name].Unpromoted() {
			return nil
		}
		return j.fill(group, s)
	}
	spec, old := j.spec, j.draft.Spec(current.Job, current.JobVersion)
	if old.Type != spec.Type || j.deployment.Status != model.DeploymentPaused && j.draft.Live(current) && j.unchanged(group, current) {
		return j.fill(group, s)
	}
	j.spec, j.beside = old, true
	defer func() { j.spec, j.beside = spec, false }()
	return j.fill(old.Group(group.Name), s)
}

// update replaces an outdated allocation when its turn has come. One that serves nobody, or that
// keeps a volume from the new version, waits for no turn.
func (j *jobPlan) update(group *model.Group, s slot, outdated *model.Alloc) *problem.Problem {
	limited := group.Update.MaxParallel > 0 && j.serving(outdated)
	if limited && j.inFlight(group) >= group.Update.MaxParallel && !j.obstructs(outdated) {
		return nil
	}
	why := j.place(group, s, outdated, nil)
	if limited && why == nil {
		j.flying[group.Name]++
	}
	return why
}

func (j *jobPlan) serving(a *model.Alloc) bool {
	return j.draft.Status(a.ID).Phase == model.Running && !a.Unhealthy() && a.Held == nil && !j.draft.Down(a.Node)
}

// inFlight counts the group's allocations that use up max_parallel: the new ones that have not
// proved themselves, and the old ones that are about to be replaced out of turn.
func (j *jobPlan) inFlight(group *model.Group) int {
	count, known := j.flying[group.Name]
	if known {
		return count
	}
	for a := range j.draft.JobAllocs(j.job.Key) {
		switch {
		case a.Group != group.Name || a.Stop || a.Next != "" || a.Canary || a.Index >= group.Count || j.draft.Down(a.Node):
		case j.spec.Type == model.System:
			if a.JobVersion == j.spec.Version && a.Previous != "" && (j.lack(a, false) != "" || !j.steady(a, group.Update.Stagger)) {
				count++
			}
		case a.JobVersion == j.spec.Version && !a.Healthy(), a.JobVersion != j.spec.Version && !j.serving(a):
			count++
		}
	}
	j.flying[group.Name] = count
	return count
}

// obstructs reports whether an allocation of the new version can have a volume only once this one has gone.
func (j *jobPlan) obstructs(outdated *model.Alloc) bool {
	for _, held := range outdated.Claims {
		for other, claim := range j.draft.Claims(held.Handle) {
			if other.Job == j.job.Key && other.JobVersion == j.spec.Version && j.draft.Live(other) &&
				(claim.Excludes(held) || other.Node == outdated.Node && !claim.Capability.Equal(held.Capability)) {
				return true
			}
		}
	}
	return false
}
