package nomadcompat

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// NewDeploymentView shows the deployment. RequireProgressBy stays unset, since only the leader's timers know it.
func NewDeploymentView(s model.State, d *model.Deployment) *api.Deployment {
	v := &api.Deployment{
		ID: string(d.ID), Namespace: d.Job.Namespace, JobID: d.Job.ID, JobVersion: d.Version,
		Status: string(d.Status), StatusDescription: viewDeploymentStatus(d), TaskGroups: map[string]*api.DeploymentState{},
		CreateIndex: uint64(d.CreateIndex), ModifyIndex: uint64(d.ModifyIndex), CreateTime: viewTime(d.Created), ModifyTime: viewTime(d.Changed),
	}
	if job, spec := s.Job(d.Job), s.Spec(d.Job, d.Version); job != nil && spec != nil {
		v.JobCreateIndex, v.JobModifyIndex, v.JobSpecModifyIndex = uint64(job.CreateIndex), uint64(spec.CreateIndex), uint64(spec.CreateIndex)
	}
	for name, r := range d.Groups {
		v.TaskGroups[name] = &api.DeploymentState{
			AutoRevert: r.Policy.AutoRevert, ProgressDeadline: r.Policy.ProgressDeadline, Promoted: r.Promoted, DesiredCanaries: r.Canaries,
			DesiredTotal: r.Total, PlacedAllocs: r.Placed, HealthyAllocs: r.Healthy, UnhealthyAllocs: r.Unhealthy,
		}
	}
	for a := range s.JobAllocs(d.Job) {
		if group := v.TaskGroups[a.Group]; a.Deployment == d.ID && a.Canary {
			group.PlacedCanaries = append(group.PlacedCanaries, string(a.ID))
		}
	}
	return v
}

// AwaitsPromotion describes a deployment whose canaries only an operator promotes.
const AwaitsPromotion = "Deployment is running but requires manual promotion"

func viewDeploymentStatus(d *model.Deployment) string {
	switch {
	case d.Why != "":
		return d.Why
	case d.Status == model.DeploymentSuccessful:
		return "Deployment completed successfully"
	case d.Status == model.DeploymentPaused:
		return "Deployment is paused"
	}
	words := "Deployment is running"
	for _, r := range d.Groups {
		if r.Unpromoted() && !r.Policy.AutoPromote {
			return AwaitsPromotion
		} else if r.Unpromoted() {
			words = "Deployment is running pending automatic promotion"
		}
	}
	return words
}

func viewHealth(a *model.Alloc) *api.AllocDeploymentStatus {
	if a.Deployment == "" {
		return nil
	}
	v := &api.AllocDeploymentStatus{Canary: a.Canary, ModifyIndex: uint64(a.ModifyIndex)}
	if a.Health != nil {
		v.Healthy, v.Timestamp = new(a.Health.Healthy), a.Health.At
	}
	return v
}

// viewEvalDeployment is the deployment that a client should follow after the evaluation.
func viewEvalDeployment(s model.State, eval *model.Evaluation) string {
	for d := range s.JobDeployments(eval.Job) {
		if d.Eval == eval.ID || d.ID == eval.Deployment || d.Active() && s.Job(eval.Job).Eval == eval.ID {
			return string(d.ID)
		}
	}
	return ""
}
