package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
)

// jobRequest takes its job as a view, so that what a GET returned can be sent back as it is.
type jobRequest struct {
	api.JobRegisterRequest
	Job *nomadcompat.JobView
}

// job returns the request's job, in the namespace that it is meant for, where the caller must have the right.
func (body *jobRequest) job(r *http.Request, right model.Right) (*api.Job, error) {
	if body.Job == nil {
		return nil, problem.New(problem.Invalid, `the request has no job; send {"Job": {…}}`)
	}
	job := &body.Job.Job
	if id := r.PathValue("id"); id != "" && (job.ID == nil || *job.ID != id) {
		return nil, problem.New(problem.Invalid, "the URL names the job %q, but the body does not", id)
	}
	// A job that names its region draws a notice. One that is merely sent there would run here unannounced.
	region := cmp.Or(r.URL.Query().Get("region"), api.GlobalRegion)
	if region != api.GlobalRegion && r.Pattern != validateRoute && (job.Region == nil || *job.Region != region) {
		return nil, problem.New(problem.Invalid, `the parameter "region" names %q, and this cluster is the only region`, region).
			Fix("Leave it out to run the job here.")
	}
	inBody := body.Namespace
	if job.Namespace != nil && *job.Namespace != "" {
		inBody = *job.Namespace
	}
	target, err := allowedTarget(r, inBody, access.Over(access.Namespace, right))
	job.Namespace = &target
	concerns(r, cmp.Or(target, inBody), *cmp.Or(job.ID, new(string)))
	return job, err
}

// spec converts a job that the caller means to submit. The findings hold no refusal unless there is an error.
func (body *jobRequest) spec(r *http.Request) (*model.JobSpec, nomadcompat.Findings, error) {
	submitted, err := body.job(r, access.SubmitJob)
	if err != nil {
		return nil, nil, err
	}
	spec, findings := nomadcompat.ToJob(submitted)
	return spec, findings, findings.Err()
}

func (h *handler) submitJob(r *http.Request) (*nomadcompat.SubmittedView, error) {
	body, warnings, err := decode[jobRequest](r)
	if err != nil {
		return nil, err
	}
	if body.EvalPriority != 0 {
		warnings = append(warnings, "EvalPriority: has no effect, because evaluations are not queued by priority")
	}
	spec, findings, err := body.spec(r)
	if err != nil {
		return nil, err
	}
	if body.Submission != nil {
		if spec.Source, err = json.Marshal(body.Submission); err != nil {
			return nil, fmt.Errorf("encode the job's source: %w", err)
		}
	}
	var checkIndex *int64
	if body.EnforceIndex {
		checkIndex = new(int64(min(body.JobModifyIndex, math.MaxInt64)))
	}
	job, notices, err := h.server.ReviseJob(r.Context(), checkIndex, func(s model.State) (*model.JobSpec, error) {
		preserved, err := preserving(s, body, spec)
		if err != nil {
			return nil, err
		}
		return preserved, mayRun(s, grantOf(r), preserved)
	})
	if err != nil {
		return nil, err
	}
	return submittedView(job, lines(warnings, findings.Warnings(), notices)), nil
}

// validateJob answers 200 for an invalid job too: after an HTTP error, the nomad CLI
// falls back to checks of its own.
func (h *handler) validateJob(r *http.Request) (*api.JobValidateResponse, error) {
	body, warnings, err := decode[jobRequest](r)
	if err != nil {
		return nil, err
	}
	submitted, err := body.job(r, access.ReadJob)
	if err != nil {
		return nil, err
	}
	var notices []string
	spec, findings := nomadcompat.ToJob(submitted)
	refusal := findings.Err()
	if refusal == nil {
		notices, refusal = h.server.CheckJob(spec)
	}
	response := &api.JobValidateResponse{DriverConfigValidated: true, Warnings: lines(warnings, findings.Warnings(), notices)}
	if refusal != nil {
		response.Error, response.ValidationErrors = refusal.Error(), []string{refusal.Error()}
	}
	return response, nil
}

func parseJob(r *http.Request) (json.RawMessage, error) {
	body, _, err := decode[api.JobsParseRequest](r)
	if err != nil {
		return nil, err
	}
	return jobspec.Foreign{Source: body.JobHCL, Variables: body.Variables, Canonicalize: body.Canonicalize}.Parse(r.Context())
}

func (h *handler) stopJob(r *http.Request) (*api.JobDeregisterResponse, error) {
	purge, err := flagParameter(r, "purge")
	if err != nil {
		return nil, err
	}
	stop := h.server.StopJob
	if rushed, err := flagParameter(r, "no_shutdown_delay"); err != nil {
		return nil, err
	} else if rushed {
		stop = h.server.RushJob
	}
	job, err := stop(r.Context(), jobKey(r), purge)
	if err != nil {
		return nil, err
	}
	index := uint64(job.ModifyIndex)
	return &api.JobDeregisterResponse{EvalID: string(job.Eval), EvalCreateIndex: index, JobModifyIndex: index}, nil
}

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
	spec, findings, err := body.spec(r)
	if err != nil {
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
