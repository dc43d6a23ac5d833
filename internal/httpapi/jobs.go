package httpapi

import (
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
)

func jobKey(r *http.Request) model.JobKey {
	return model.JobKey{Namespace: namespace(r), ID: r.PathValue("id")}
}

func listJobs(s model.State, r *http.Request) (jobs []*model.Job, _ error) {
	wanted := selectionOf(r, access.ListJobs)
	for job := range s.Jobs() {
		if !job.Purged && wanted.has(job.Key.Namespace, job.Key.ID) {
			jobs = append(jobs, job)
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
