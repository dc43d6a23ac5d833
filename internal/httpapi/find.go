package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func notFound(kind, id string) error {
	return problem.New(problem.NotFound, "%s %q not found", kind, id)
}

// orNotFound turns the absence of the thing that the URL names into a refusal.
func orNotFound[T any](thing *T, kind string, r *http.Request) (*T, error) {
	if thing == nil {
		return nil, notFound(kind, r.PathValue("id"))
	}
	return thing, nil
}

func findAlloc(s model.State, r *http.Request) (*model.Alloc, error) {
	return orNotFound(s.Alloc(model.AllocID(r.PathValue("id"))), "allocation", r)
}

func findNode(s model.State, r *http.Request) (*model.Node, error) {
	return orNotFound(s.Node(model.NodeID(r.PathValue("id"))), "node", r)
}

func findDeployment(s model.State, r *http.Request) (*model.Deployment, error) {
	return orNotFound(s.Deployment(deploymentID(r)), "deployment", r)
}

// findJob does not find a purged job.
func findJob(s model.State, r *http.Request) (*model.Job, error) {
	job := s.Job(jobKey(r))
	if job != nil && job.Purged {
		job = nil
	}
	return orNotFound(job, "job", r)
}

// findTask returns the allocation's task that the parameter "task" names.
func findTask(s model.State, a *model.Alloc, r *http.Request) (string, error) {
	var names []string
	for _, task := range s.AllocGroup(a).Tasks {
		names = append(names, task.Name)
	}
	name := r.URL.Query().Get("task")
	if !slices.Contains(names, name) {
		return "", problem.New(problem.Invalid, "the allocation has no task %q; it has %s", name, strings.Join(names, ", "))
	}
	return name, nil
}
