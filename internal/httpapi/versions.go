package httpapi

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// listJobVersions puts the newest first.
func listJobVersions(s model.State, r *http.Request) (*api.JobVersionsResponse, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	diffs, err := flagParameter(r, "diffs")
	if err != nil {
		return nil, err
	}
	response := new(api.JobVersionsResponse)
	for spec := range s.Specs(job.Key) {
		version, err := nomadcompat.NewJobView(s, job, spec)
		if err != nil {
			return nil, err
		}
		response.Versions = append(response.Versions, &version.Job)
	}
	slices.Reverse(response.Versions)
	if diffs {
		response.Diffs, err = versionDiffs(s, r, job.Key, response.Versions)
	}
	return response, err
}

func getJobSubmission(s model.State, r *http.Request) (json.RawMessage, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	version := job.Version
	if r.URL.Query().Has("version") {
		number, err := numberParameter(r, "version")
		if err != nil {
			return nil, err
		}
		version = uint64(number)
	}
	spec := s.Spec(job.Key, version)
	if spec == nil || len(spec.Source) == 0 {
		return nil, problem.New(problem.NotFound, "job source not found for version %d of %q", version, job.Key.ID)
	}
	return spec.Source, nil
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
