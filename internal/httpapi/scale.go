package httpapi

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func getJobScale(s model.State, r *http.Request) (*api.JobScaleStatusResponse, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewScaleView(s, job)
}

func (h *handler) scaleJob(r *http.Request) (*nomadcompat.SubmittedView, error) {
	body, _, err := decode[api.ScalingRequest](r)
	if err != nil {
		return nil, err
	}
	request := model.Scaling{Group: body.Target["Group"], Failed: body.Error, Message: body.Message}
	switch {
	case body.Count != nil && body.Error:
		return nil, problem.New(problem.Invalid, "a request that reports an Error cannot have a Count")
	case body.Count != nil:
		request.Count = new(int(*body.Count))
	case body.Message == "" && !body.Error && len(body.Meta) == 0:
		return nil, problem.New(problem.Invalid, "the request needs a Count, or else a Message to record")
	}
	if len(body.Meta) > 0 {
		if request.Meta, err = json.Marshal(body.Meta); err != nil {
			return nil, fmt.Errorf("encode the request's Meta: %w", err)
		}
	}
	var checkIndex *int64
	if body.JobModifyIndex != 0 {
		checkIndex = new(int64(min(body.JobModifyIndex, math.MaxInt64)))
	}
	job, notices, err := h.server.ScaleJob(r.Context(), jobKey(r), checkIndex, request, func(s model.State, job *model.Job) (*model.JobSpec, error) {
		spec, err := scaled(s, job, request.Group, *request.Count)
		if err != nil {
			return nil, err
		}
		return spec, mayRun(s, grantOf(r), spec)
	})
	if err != nil {
		return nil, err
	}
	view := submittedView(job, lines(notices))
	if request.Count == nil {
		view.EvalID, view.EvalCreateIndex = "", 0
	}
	return view, nil
}

// scaled refuses where a new version would start a stopped job, or undo a pause or the wait for a promotion.
func scaled(s model.State, job *model.Job, name string, count int) (*model.JobSpec, error) {
	current := s.Spec(job.Key, job.Version)
	if job.Stopped {
		return nil, problem.New(problem.Conflict, "job %q is stopped; run it before scaling it", job.Key.ID)
	}
	for _, group := range current.Groups {
		if d := s.DeploymentOf(job.Key, job.Version); d.Active() && d.Holds(group.Name) {
			return nil, problem.New(problem.Conflict, "job scaling blocked due to active deployment").Fix("Promote, resume or fail the deployment first.")
		}
	}
	document, err := nomadcompat.Document(current)
	if err != nil {
		return nil, err
	}
	document.LookupTaskGroup(name).Count = &count
	spec, findings := nomadcompat.ToJob(document)
	spec.Source = current.Source
	return spec, findings.Err()
}
