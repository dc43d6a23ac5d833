package httpapi

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

func jobKey(r *http.Request) model.JobKey {
	return model.JobKey{Namespace: namespace(r), ID: r.PathValue("id")}
}

func findJob(s model.State, r *http.Request) (*model.Job, error) {
	job := s.Job(jobKey(r))
	if job == nil || job.Purged {
		return nil, notFound("job", r.PathValue("id"))
	}
	return job, nil
}

func listJobs(s model.State, r *http.Request) ([]*nomadcompat.JobStubView, error) {
	wanted, jobs := selectionOf(r, access.ListJobs), []*nomadcompat.JobStubView{}
	for job := range s.Jobs() {
		if !job.Purged && wanted.has(job.Key.Namespace, job.Key.ID) {
			jobs = append(jobs, nomadcompat.NewJobStubView(s, job))
		}
	}
	return jobs, nil
}

func getJob(s model.State, r *http.Request) (*nomadcompat.JobView, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewJobView(s, job, s.Spec(job.Key, job.Version))
}

func getJobSummary(s model.State, r *http.Request) (*api.JobSummary, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewJobSummaryView(s, job), nil
}

func listJobAllocs(s model.State, r *http.Request) ([]*nomadcompat.AllocStubView, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	return allocStubs(s, s.JobAllocs(job.Key), func(*model.Alloc) bool { return true }), nil
}

func listJobEvals(s model.State, r *http.Request) ([]*nomadcompat.EvalView, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	evals := []*nomadcompat.EvalView{}
	for eval := range s.JobEvals(job.Key) {
		evals = append(evals, nomadcompat.NewEvalViews(s, eval)...)
	}
	return evals, nil
}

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

func listEvals(s model.State, r *http.Request) ([]*nomadcompat.EvalView, error) {
	query := r.URL.Query()
	wanted, evals := selectionOf(r, access.ReadJob), []*nomadcompat.EvalView{}
	for job := range s.Jobs() {
		if id := query.Get("job"); id != "" && id != job.Key.ID {
			continue
		}
		for eval := range s.JobEvals(job.Key) {
			if wanted.has(job.Key.Namespace, string(eval.ID)) || wanted.has(job.Key.Namespace, string(nomadcompat.TwinEval(eval.ID))) {
				evals = append(evals, nomadcompat.NewEvalViews(s, eval)...)
			}
		}
	}
	status := query.Get("status")
	return slices.DeleteFunc(evals, func(e *nomadcompat.EvalView) bool {
		return status != "" && e.Status != status || !wanted.has(e.Namespace, e.ID)
	}), nil
}

func getEval(s model.State, r *http.Request) (*nomadcompat.EvalView, error) {
	id := model.EvalID(r.PathValue("id"))
	if eval := s.Eval(id); eval != nil {
		return nomadcompat.NewEvalView(s, eval), nil
	}
	if blocked := nomadcompat.NewBlockedEvalView(s, s.Eval(nomadcompat.TwinEval(id))); blocked != nil {
		return blocked, nil
	}
	return nil, notFound("evaluation", string(id))
}

func listEvalAllocs(s model.State, r *http.Request) ([]*nomadcompat.AllocStubView, error) {
	eval, err := getEval(s, r)
	if err != nil {
		return nil, err
	}
	job := model.JobKey{Namespace: eval.Namespace, ID: eval.JobID}
	return allocStubs(s, s.JobAllocs(job), func(a *model.Alloc) bool { return string(a.Eval) == eval.ID }), nil
}
