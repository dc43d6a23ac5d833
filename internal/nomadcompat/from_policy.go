package nomadcompat

import (
	"math"
	"reflect"
	"slices"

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

// markMigrate keeps it known which groups ask for a paced drain, since Canonicalize gives every
// group a migrate block. Afterwards the blocks count only in a job that has one itself, so a
// document that is converted again, as for a scaling, means what it did.
func markMigrate(job *api.Job) {
	// No job file sets both of these, and Canonicalize does.
	filled := job.ConsulNamespace != nil && job.VaultNamespace != nil
	asks := func(group *api.TaskGroup) bool {
		return group.Migrate != nil && (!filled || !reflect.DeepEqual(group.Migrate, api.DefaultMigrateStrategy()))
	}
	if *job.Type != api.JobTypeService || job.Migrate != nil || !slices.ContainsFunc(job.TaskGroups, asks) {
		return
	}
	job.Migrate = new(api.MigrateStrategy)
	for _, group := range job.TaskGroups {
		if !asks(group) {
			group.Migrate = &api.MigrateStrategy{MaxParallel: new(0)}
		}
	}
}

func (g groupIn) toMigrate() model.MigratePolicy {
	policy := g.group.Migrate
	if policy == nil {
		return model.MigratePolicy{}
	}
	fromJob := g.job.Migrate.Copy()
	fromJob.Canonicalize()
	at := g.origin("migrate", reflect.DeepEqual(policy, fromJob))
	if model.JobType(*g.job.Type) != model.Service {
		if !reflect.DeepEqual(policy, api.DefaultMigrateStrategy()) {
			at.warn("migrate has no effect in a %s job, whose allocations a drain does not move", *g.job.Type)
		}
		return model.MigratePolicy{}
	}
	if g.job.Migrate == nil {
		return model.MigratePolicy{}
	}
	return model.MigratePolicy{
		MaxParallel:     at.child("max_parallel").between(*policy.MaxParallel, 0, math.MaxInt32),
		ByChecks:        oneOf(at.child("health_check"), *policy.HealthCheck, "checks", "task_states") == "checks",
		MinHealthyTime:  at.child("min_healthy_time").duration(*policy.MinHealthyTime),
		HealthyDeadline: at.child("healthy_deadline").duration(*policy.HealthyDeadline),
	}
}

// staysWhenLost reads the disconnect block and its older forms. No timer of a job's decides
// that a silent node has let go of a volume (G2).
//
//nolint:staticcheck // Older clients still send the deprecated fields.
func (g groupIn) staysWhenLost() bool {
	const (
		neverLost  = "a down node's allocations are replaced as soon as they fit elsewhere, and run on until then"
		neverStops = `tasks run on while their node is cut off; to have a volume's writer stopped, set failover = "lease" on the volume`
	)
	at, block := g.at.child("disconnect"), orZero(g.group.Disconnect)
	at.child("lost_after").unheeded(orZero(block.LostAfter) != 0, neverLost)
	g.at.child("max_client_disconnect").unheeded(orZero(g.group.MaxClientDisconnect) != 0, neverLost)
	at.child("stop_on_client_after").unheeded(orZero(block.StopOnClientAfter) != 0, neverStops)
	g.at.child("stop_after_client_disconnect").unheeded(orZero(g.group.StopAfterClientDisconnect) != 0, neverStops)
	// The default passes in silence, since clients fill it in.
	kept := block.Reconcile == nil || *block.Reconcile == api.ReconcileOptionBestScore || *block.Reconcile == api.ReconcileOptionKeepReplacement
	at.child("reconcile").unheeded(!kept, "the replacement is always the one that is kept")
	return orZero(g.group.PreventRescheduleOnLost) || block.Replace != nil && !*block.Replace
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
