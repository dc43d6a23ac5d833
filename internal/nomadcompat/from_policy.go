package nomadcompat

import (
	"math"
	"reflect"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// origin is where a group's block was written: in the job, if the group merely inherits it.
func (g groupIn) origin(block string, inherited bool) field {
	if inherited {
		return g.jobAt.child(block)
	}
	return g.at.child(block)
}

// noticeIdlePolicies warns of the blocks that are accepted but do nothing yet. Their
// defaults pass in silence, since clients fill those in.
func (g groupIn) noticeIdlePolicies() {
	if migrate := g.group.Migrate; migrate != nil && !reflect.DeepEqual(migrate, api.DefaultMigrateStrategy()) {
		fromJob := g.job.Migrate.Copy()
		fromJob.Canonicalize()
		g.origin("migrate", reflect.DeepEqual(migrate, fromJob)).warn("migrate has no effect yet")
	}
	if disk := g.group.EphemeralDisk; !reflect.DeepEqual(disk, api.DefaultEphemeralDisk()) {
		at := g.at.child("ephemeral_disk")
		at.warn("ephemeral_disk has no effect yet: no space is reserved, and nothing passes to the next allocation")
		at.child("size").between(*disk.SizeMB, 0, math.MaxInt32)
	}
}

func (g groupIn) toReschedule() model.ReschedulePolicy {
	policy := g.group.ReschedulePolicy
	if policy == nil {
		return model.ReschedulePolicy{}
	}
	fromJob := g.job.Reschedule.Copy()
	fromJob.Canonicalize(*g.job.Type)
	at := g.origin("reschedule", reflect.DeepEqual(policy, fromJob))

	result := model.ReschedulePolicy{
		Unlimited: *policy.Unlimited,
		Attempts:  at.child("attempts").between(*policy.Attempts, 0, math.MaxInt32),
		Interval:  at.child("interval").duration(*policy.Interval),
		Delay:     at.child("delay").duration(*policy.Delay),
		MaxDelay:  at.child("max_delay").duration(*policy.MaxDelay),
	}
	if !result.Unlimited && result.Attempts <= 0 {
		return model.ReschedulePolicy{}
	}
	if g.isSystem() {
		at.warn("reschedule has no effect in a system job, whose allocations stay on their nodes")
		return model.ReschedulePolicy{}
	}
	result.Growth = oneOf(at.child("delay_function"), model.Growth(*policy.DelayFunction), model.Constant, model.Exponential, model.Fibonacci)
	switch {
	case result.Unlimited && (result.Attempts > 0 || result.Interval > 0):
		at.warn("attempts and interval have no effect while reschedule is unlimited; add unlimited = false")
	case !result.Unlimited && result.Interval == 0:
		at.child("interval").refuse(`attempts are counted within an interval; add one, like interval = "1h"`)
	}
	if (result.Growth == model.Exponential || result.Growth == model.Fibonacci) && result.MaxDelay < result.Delay {
		at.child("max_delay").refuse("max_delay (%v) must not be less than delay (%v)", result.MaxDelay, result.Delay)
	}
	return result
}

func (g groupIn) toRestart(taskAt field, policy *api.RestartPolicy) model.RestartPolicy {
	at := taskAt.child("restart")
	if reflect.DeepEqual(policy, g.group.RestartPolicy) {
		at = g.at.child("restart")
	}
	if *policy.Interval <= 0 {
		at.child("interval").refuse("interval must be longer than zero")
	}
	return model.RestartPolicy{
		RenderTemplates: *policy.RenderTemplates,

		Attempts: at.child("attempts").between(*policy.Attempts, 0, math.MaxInt32),
		Interval: *policy.Interval,
		Delay:    at.child("delay").duration(*policy.Delay),
		Fail:     oneOf(at.child("mode"), *policy.Mode, api.RestartPolicyModeFail, api.RestartPolicyModeDelay) == api.RestartPolicyModeFail,
	}
}
