package access

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// ownVariables is the path beneath which each job has its own.
const ownVariables = "nomad/jobs"

// Workload is a task as a reader of variables.
type Workload struct {
	// Job is the parent's, for the child of a periodic or parameterized job.
	Job   string
	own   []string
	grant Grant
	place string
}

// OfTask returns what the allocation's task may read. A name that its group lacks stands for no task in particular.
func OfTask(s model.State, a *model.Alloc, task string) Workload {
	w := Workload{Job: cmp.Or(s.Spec(a.Job, a.JobVersion).Parent(), a.Job.ID), place: a.Job.Namespace}
	job := ownVariables + "/" + w.Job
	w.own = []string{ownVariables, job, job + "/" + a.Group}
	if slices.ContainsFunc(s.AllocGroup(a).Tasks, func(t model.Task) bool { return t.Name == task }) {
		w.own = append(w.own, job+"/"+a.Group+"/"+task)
	} else {
		task = ""
	}
	for p := range s.BoundPolicies(a.Job.Namespace) {
		if b := p.Binding; cmp.Or(b.Job, w.Job) == w.Job && cmp.Or(b.Group, a.Group) == a.Group && cmp.Or(b.Task, task) == task {
			w.grant.Rules = append(w.grant.Rules, p.Rules...)
		}
	}
	return w
}

// May reports whether the task may read or list a variable of its namespace.
func (w Workload) May(right model.Right, path string) bool {
	return slices.Contains(w.own, path) || w.grant.Allows(OnVariable(model.VariableKey{Namespace: w.place, Path: path}, right))
}
