package nomadcompat

import (
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// toUpdate needs the group's volumes and tasks.
func (g groupIn) toUpdate(group *model.Group) model.UpdatePolicy {
	update := g.group.Update
	if update == nil {
		return model.UpdatePolicy{}
	}
	at := g.origin("update", reflect.DeepEqual(update, g.job.Update))
	policy := model.UpdatePolicy{MaxParallel: at.child("max_parallel").between(*update.MaxParallel, 0, maxCount)}
	switch {
	case policy.MaxParallel <= 0:
		if *update.Canary > 0 || *update.AutoRevert {
			at.warn("canary and auto_revert have no effect with max_parallel = 0, which makes no deployment")
		}
		return model.UpdatePolicy{}
	case *g.job.Type == api.JobTypeSystem:
		if *update.Canary > 0 || *update.AutoRevert {
			at.warn("canary and auto_revert have no effect in a system job, which heeds only max_parallel and stagger")
		}
		policy.Stagger = at.child("stagger").duration(*update.Stagger)
		return policy
	case *g.job.Type != api.JobTypeService:
		at.warn("update has no effect in a %s job, whose new version replaces the old at once", *g.job.Type)
		return model.UpdatePolicy{}
	}
	if *update.Stagger != *api.DefaultUpdateStrategy().Stagger && *update.Stagger != 0 {
		at.child("stagger").warn("stagger has no effect in a service job, whose pace min_healthy_time sets")
	}
	policy.HealthCheck = oneOf(at.child("health_check"), model.HealthCheck(*update.HealthCheck), model.ByChecks, model.ByTaskStates, model.ByHand)
	policy.MinHealthyTime = at.child("min_healthy_time").duration(*update.MinHealthyTime)
	policy.HealthyDeadline = at.child("healthy_deadline").duration(*update.HealthyDeadline)
	policy.ProgressDeadline = at.child("progress_deadline").duration(*update.ProgressDeadline)
	policy.Canary = at.child("canary").between(*update.Canary, 0, maxCount)
	policy.AutoPromote, policy.AutoRevert = *update.AutoPromote, *update.AutoRevert
	if policy.MinHealthyTime >= policy.HealthyDeadline {
		at.child("min_healthy_time").refuse("min_healthy_time (%v) must be less than healthy_deadline (%v)", policy.MinHealthyTime, policy.HealthyDeadline)
	}
	if policy.ProgressDeadline > 0 && policy.HealthyDeadline >= policy.ProgressDeadline {
		at.child("healthy_deadline").refuse("healthy_deadline (%v) must be less than progress_deadline (%v)", policy.HealthyDeadline, policy.ProgressDeadline)
	}
	if policy.Canary > 0 {
		checkCanaries(at.child("canary"), group)
	} else if policy.AutoPromote {
		at.child("auto_promote").warn("auto_promote has no effect without canary")
	}
	return policy
}

// checkCanaries refuses a canary that could never run beside the allocation it is to replace.
func checkCanaries(at field, group *model.Group) {
	const wayOut = "; set canary = 0, and auto_revert = true to have a bad version undone"
	for _, r := range group.Volumes {
		claim := model.Claim{Capability: model.Capability{Use: r.Use}, ReadOnly: r.ReadOnly}
		switch {
		case r.Create != nil && r.Create.Ephemeral:
		case r.Create != nil:
			at.refuse("a canary could never get volume %q, which belongs to the allocation that it is to replace"+wayOut, r.Name)
		case !r.PerAlloc && claim.Excludes(claim):
			at.refuse("a canary could never get volume %q, since access_mode %q admits no second user"+wayOut, r.Name, r.Use.Access)
		}
	}
	if slices.ContainsFunc(group.Plugins(), func(p model.PluginTask) bool { return p.Type.Serves(model.NodePlugin) }) {
		at.refuse("a canary cannot run beside the node plugin that it is to replace" + wayOut)
	}
}
