package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// hasUpdateBlock reports whether a job, as it was written, says how it is to be deployed.
func hasUpdateBlock(job *api.Job) bool {
	return job.Update != nil || slices.ContainsFunc(job.TaskGroups, func(g *api.TaskGroup) bool { return g != nil && g.Update != nil })
}

// deploymentFailure is nil unless the version's deployment has failed.
func (r *rollout) deploymentFailure() error {
	if d := r.deployment; d != nil && d.Status == api.DeploymentStatusFailed {
		return fmt.Errorf("deployment %s of version %d failed: %s", r.id(d.ID), d.JobVersion, oneLine(d.StatusDescription))
	}
	return nil
}

// deploymentProgress adds what remains once the version's allocations have started: the turn of the
// older ones and, if the command waits for that, the deployment's end.
func (r *rollout) deploymentProgress(p *progress) {
	d := r.deployment
	if r.toTheEnd && d != nil && d.Status != api.DeploymentStatusSuccessful {
		// The deployment's own deadlines decide about its allocations.
		for i := range p.waits {
			if p.waits[i].problem.Code == problem.RescheduleDelay {
				p.waits[i].patience = nil
			}
			p.waits[i].endless = !r.timed
		}
		p.waits = append(p.waits, r.deploymentWait(d))
		for _, name := range slices.Sorted(maps.Keys(d.TaskGroups)) {
			if group := d.TaskGroups[name]; group.HealthyAllocs > 0 {
				text := fmt.Sprintf("Deployment %s, group %q: %s healthy", r.id(d.ID), name, ratio(group.HealthyAllocs, group.DesiredTotal))
				p.events = append(p.events, event{text, text})
			}
		}
		return
	}
	if p.failure == nil {
		p.failure = r.deploymentFailure()
	}
	for _, a := range r.allocs {
		if a.JobVersion < r.submitted.JobVersion && a.DesiredStatus == api.AllocDesiredStatusRun && a.ClientStatus == api.AllocClientStatusRunning && len(a.Waits) == 0 {
			w := wait{id: "turn", endless: !r.timed, problem: problem.Problem{Message: "older allocations are replaced in turn, as max_parallel allows"}}
			if d != nil && needsOperator(d) {
				w = r.deploymentWait(d)
			}
			p.waits = append(p.waits, w)
			return
		}
	}
}

func needsOperator(d *api.Deployment) bool {
	unready := func(g *api.DeploymentState) bool { return !g.Promoted && g.HealthyAllocs < g.DesiredCanaries }
	return d.Status == api.DeploymentStatusPaused ||
		d.StatusDescription == nomadcompat.AwaitsPromotion && !slices.ContainsFunc(slices.Collect(maps.Values(d.TaskGroups)), unready)
}

// deploymentWait runs out only if it is for a person, or if the user gave a timeout.
func (r *rollout) deploymentWait(d *api.Deployment) wait {
	switch id := r.id(d.ID); {
	case d.Status == api.DeploymentStatusPaused:
		return wait{id: "paused", problem: problem.Problem{Message: "the deployment is paused", WayOut: fmt.Sprintf("Run `berth deployment resume %s`.", d.ID)}}
	case needsOperator(d):
		return wait{id: "promotion", problem: problem.Problem{
			Message: "the canaries are healthy, and await promotion", WayOut: fmt.Sprintf("Run `berth job promote %s`.", d.JobID),
		}}
	default:
		w := notYet(d.ID, "deployment %s has not ended; `berth deployment status %[1]s` shows how far it is", id)
		w.endless = !r.timed
		return w
	}
}
