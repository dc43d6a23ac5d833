package place

import "github.com/berth-project/berth/internal/model"

// awaitsMigration reports whether an allocation on a draining node must let the group's
// earlier moves prove themselves first. One that serves nobody waits for no turn.
func (j *jobPlan) awaitsMigration(group *model.Group, a *model.Alloc) bool {
	drain := j.draft.Order(a.Node).Drain
	if drain == nil || j.overdue(drain) || j.abandoned(a) || group.Migrate.MaxParallel == 0 || !j.serving(a) {
		return false
	}
	moving := 0
	for other := range j.draft.JobAllocs(a.Job) {
		if other.Group == a.Group && other.ID != a.ID && j.moving(other, group.Migrate) {
			moving++
		}
	}
	return moving >= group.Migrate.MaxParallel
}

// moving reports whether the allocation took over from a drained one, and has neither proved
// itself nor run out of time to.
func (j *jobPlan) moving(a *model.Alloc, policy model.MigratePolicy) bool {
	previous, deadline := j.draft.Alloc(a.Previous), a.Created.Add(policy.HealthyDeadline)
	if a.Stop || previous == nil || previous.StopReason != reasonDrained || !j.Now.Before(deadline) {
		return false
	}
	if j.lack(a, policy.ByChecks) == "" && j.steady(a, policy.MinHealthyTime) {
		return false
	}
	j.wake = model.Earliest(j.wake, deadline)
	return true
}
