package httpapi

import (
	"iter"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
)

func deploymentID(r *http.Request) model.DeploymentID { return model.DeploymentID(r.PathValue("id")) }

func deploymentViews(s model.State, all iter.Seq[*model.Deployment], wanted selection) []*api.Deployment {
	views := []*api.Deployment{}
	for d := range all {
		if wanted.has(d.Job.Namespace, string(d.ID)) && !s.Job(d.Job).Purged {
			views = append(views, nomadcompat.NewDeploymentView(s, d))
		}
	}
	return views
}

func listDeployments(s model.State, r *http.Request) ([]*api.Deployment, error) {
	return deploymentViews(s, s.Deployments(), selectionOf(r, access.ReadJob)), nil
}

func listJobDeployments(s model.State, r *http.Request) ([]*api.Deployment, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	return deploymentViews(s, s.JobDeployments(job.Key), selectionOf(r, access.ReadJob)), nil
}

// getJobDeployment answers null, as Nomad does, for a job that has had no deployment.
func getJobDeployment(s model.State, r *http.Request) (*api.Deployment, error) {
	views, err := listJobDeployments(s, r)
	if len(views) == 0 {
		return nil, err
	}
	return views[len(views)-1], nil
}

func getDeployment(s model.State, r *http.Request) (*api.Deployment, error) {
	d, err := findDeployment(s, r)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewDeploymentView(s, d), nil
}

func listDeploymentAllocs(s model.State, r *http.Request) ([]*nomadcompat.AllocStubView, error) {
	d, err := findDeployment(s, r)
	if err != nil {
		return nil, err
	}
	return allocStubs(s, s.JobAllocs(d.Job), func(a *model.Alloc) bool { return a.Deployment == d.ID }), nil
}

func steered(result server.Steered, err error) (*api.DeploymentUpdateResponse, error) {
	if err != nil {
		return nil, err
	}
	index := uint64(result.Deployment.ModifyIndex)
	return &api.DeploymentUpdateResponse{
		EvalID: string(result.Eval), EvalCreateIndex: index, DeploymentModifyIndex: index, RevertedJobVersion: result.Deployment.RevertedTo,
	}, nil
}

func (h *handler) promoteDeployment(r *http.Request) (*api.DeploymentUpdateResponse, error) {
	body, _, err := decode[api.DeploymentPromoteRequest](r)
	switch {
	case err != nil:
		return nil, err
	case body.All:
		body.Groups = nil
	case len(body.Groups) == 0:
		return nil, problem.New(problem.Invalid, "set All, or name the Groups to promote")
	}
	return steered(h.server.PromoteDeployment(r.Context(), deploymentID(r), body.Groups))
}

func (h *handler) failDeployment(r *http.Request) (*api.DeploymentUpdateResponse, error) {
	return steered(h.server.FailDeployment(r.Context(), deploymentID(r)))
}

func (h *handler) pauseDeployment(r *http.Request) (*api.DeploymentUpdateResponse, error) {
	body, _, err := decode[api.DeploymentPauseRequest](r)
	if err != nil {
		return nil, err
	}
	return steered(h.server.PauseDeployment(r.Context(), deploymentID(r), body.Pause))
}

func (h *handler) setAllocHealth(r *http.Request) (*api.DeploymentUpdateResponse, error) {
	body, _, err := decode[struct{ HealthyAllocationIDs, UnhealthyAllocationIDs []model.AllocID }](r)
	if err != nil {
		return nil, err
	}
	return steered(h.server.SetHealth(r.Context(), deploymentID(r), body.HealthyAllocationIDs, body.UnhealthyAllocationIDs))
}

func deploymentPlace(d *api.Deployment) string { return byAge(d.CreateIndex, d.ID) }

// jobDeploymentPlace puts the newest first.
func jobDeploymentPlace(d *api.Deployment) string { return byAge(^d.JobVersion, d.ID) }
