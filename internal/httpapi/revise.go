package httpapi

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
)

func submittedView(job *model.Job, warnings string) *nomadcompat.SubmittedView {
	index := uint64(job.ModifyIndex)
	return &nomadcompat.SubmittedView{JobVersion: job.Version, JobRegisterResponse: api.JobRegisterResponse{
		EvalID: string(job.Eval), EvalCreateIndex: index, JobModifyIndex: index, Warnings: warnings,
	}}
}

// planJob always gives the diff, which the nomad CLI reads whether it asked or not.
func (h *handler) planJob(r *http.Request) (*nomadcompat.PlanView, error) {
	body, warnings, err := decode[struct {
		jobRequest
		Diff bool
	}](r)
	if err != nil {
		return nil, err
	}
	submitted, err := body.job(r, access.SubmitJob)
	if err != nil {
		return nil, err
	}
	spec, findings := nomadcompat.ToJob(submitted)
	if err := findings.Err(); err != nil {
		return nil, err
	}
	s := h.server.State()
	if err := mayRun(s, grantOf(r), spec); err != nil {
		return nil, err
	}
	preview, notices, err := server.PlanJob(s, spec)
	if err != nil {
		return nil, err
	}
	for _, wait := range preview.Waits {
		notices = append(notices, "the job would wait: "+wait.Summary())
	}
	view, err := nomadcompat.NewPlanView(s, spec, preview)
	if err != nil {
		return nil, err
	}
	view.Warnings = lines(warnings, findings.Warnings(), notices)
	return view, nil
}

func (h *handler) revertJob(r *http.Request) (*nomadcompat.SubmittedView, error) {
	body, _, err := decode[api.JobRevertRequest](r)
	if err != nil {
		return nil, err
	}
	job, notices, err := h.server.ReviseJob(r.Context(), nil, func(s model.State) (*model.JobSpec, error) {
		job, err := findJob(s, r)
		if err != nil {
			return nil, err
		}
		switch spec := s.Spec(job.Key, body.JobVersion); {
		case body.EnforcePriorVersion != nil && *body.EnforcePriorVersion != job.Version:
			return nil, problem.New(problem.Conflict, "Current job has version %d; enforcing version %d", job.Version, *body.EnforcePriorVersion)
		case spec == nil:
			return nil, problem.New(problem.NotFound, "job %q has no version %d; `berth job history` lists them", job.Key.ID, body.JobVersion)
		case spec.Version == job.Version && !job.Stopped:
			return nil, problem.New(problem.Invalid, "can't revert to current version")
		default:
			return spec, mayRun(s, grantOf(r), spec)
		}
	})
	if err != nil {
		return nil, err
	}
	return submittedView(job, lines(notices)), nil
}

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

func (h *handler) markStable(r *http.Request) (*api.JobStabilityResponse, error) {
	body, _, err := decode[api.JobStabilityRequest](r)
	if err != nil {
		return nil, err
	} else if id := r.PathValue("id"); body.JobID != "" && body.JobID != id {
		return nil, problem.New(problem.Invalid, "the URL names the job %q, but the body names %q", id, body.JobID)
	}
	// A stable version is one that a failed deployment may start.
	if err := grantOf(r).CheckJob(h.server.State().Spec(jobKey(r), body.JobVersion)); err != nil {
		return nil, err
	}
	job, err := h.server.MarkStable(r.Context(), jobKey(r), body.JobVersion, body.Stable)
	if err != nil {
		return nil, err
	}
	return &api.JobStabilityResponse{JobModifyIndex: uint64(job.ModifyIndex)}, nil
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

// preserving returns the spec of the submitted job with what the request wants kept of the current version.
func preserving(s model.State, body *jobRequest, spec *model.JobSpec) (*model.JobSpec, error) {
	job := s.Job(spec.Key)
	if job == nil || job.Purged || !body.PreserveCounts && !body.PreserveResources {
		return spec, nil
	}
	document, err := nomadcompat.Document(spec)
	if err == nil {
		err = nomadcompat.Preserve(document, s.Spec(job.Key, job.Version), body.PreserveCounts, body.PreserveResources)
	}
	if err != nil {
		return nil, err
	}
	preserved, findings := nomadcompat.ToJob(document)
	preserved.Source = spec.Source
	return preserved, findings.Err()
}

func (h *handler) evaluateJob(r *http.Request) (_ *api.JobRegisterResponse, err error) {
	body := new(api.JobEvaluateRequest)
	if r.ContentLength != 0 {
		if body, _, err = decode[api.JobEvaluateRequest](r); err != nil {
			return nil, err
		}
	}
	eval, err := h.server.EvaluateJob(r.Context(), jobKey(r), body.EvalOptions.ForceReschedule)
	if err != nil {
		return nil, err
	}
	return &api.JobRegisterResponse{EvalID: string(eval.ID), EvalCreateIndex: uint64(eval.CreateIndex)}, nil
}

// versionDiffs compares each version, newest first, with the one before it or with the one that the request names.
func versionDiffs(s model.State, r *http.Request, key model.JobKey, versions []*api.Job) (diffs []*api.JobDiff, err error) {
	var base *model.JobSpec
	if r.URL.Query().Get("diff_tag") != "" {
		return nil, problem.New(problem.Invalid, `the parameter "diff_tag" is not built yet`)
	} else if r.URL.Query().Get("diff_version") != "" {
		number, err := numberParameter(r, "diff_version")
		if err != nil {
			return nil, err
		}
		if base = s.Spec(key, uint64(number)); base == nil {
			return nil, problem.New(problem.Invalid, "job %q has no version %d", key.ID, number)
		}
	}
	for i, version := range versions {
		from := base
		if from == nil && i+1 == len(versions) {
			break
		} else if from == nil {
			from = s.Spec(key, *versions[i+1].Version)
		}
		diff, err := nomadcompat.NewJobDiff(from, s.Spec(key, *version.Version))
		if err != nil {
			return nil, err
		}
		diffs = append(diffs, diff)
	}
	return diffs, nil
}
