package nomadcompat

import (
	"maps"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// PlanView is what submitting a job would do.
type PlanView struct {
	api.JobPlanResponse
	// Waits say why groups would have no place.
	Waits []problem.Problem
}

// NewPlanView shows the preview of a spec that is not stored.
func NewPlanView(s model.State, spec *model.JobSpec, preview *model.Preview) (*PlanView, error) {
	blocked := NewEvalView(s, &model.Evaluation{Blocked: preview.Blocked})
	v := &PlanView{Waits: blocked.Waits, JobPlanResponse: api.JobPlanResponse{
		FailedTGAllocs: blocked.FailedTGAllocs, Annotations: &api.PlanAnnotations{DesiredTGUpdates: map[string]*api.DesiredUpdates{}},
	}}
	var current *model.JobSpec
	if job := s.Job(spec.Key); job != nil && !job.Purged {
		current, v.JobModifyIndex = s.Spec(job.Key, job.Version), uint64(job.ModifyIndex)
	}
	var err error
	if v.Diff, err = NewJobDiff(current, spec); err != nil {
		return nil, err
	}
	for name, e := range preview.Groups {
		v.Annotations.DesiredTGUpdates[name] = &api.DesiredUpdates{
			Place: uint64(e.Create), DestructiveUpdate: uint64(e.Replace), InPlaceUpdate: uint64(e.InPlace), Stop: uint64(e.Destroy),
			Migrate: uint64(e.Move), Canary: uint64(e.Canary), Ignore: uint64(e.Ignore),
		}
	}
	for _, group := range v.Diff.TaskGroups {
		if e := preview.Groups[group.Name]; e != nil {
			annotate(group, e)
		}
	}
	return v, nil
}

// annotate uses the words that the nomad CLI gives colours to.
func annotate(group *api.TaskGroupDiff, e *model.Effects) {
	group.Updates = map[string]uint64{
		"create": uint64(e.Create), "create/destroy update": uint64(e.Replace), "in-place update": uint64(e.InPlace),
		"destroy": uint64(e.Destroy), "migrate": uint64(e.Move), "canary": uint64(e.Canary), "ignore": uint64(e.Ignore),
	}
	maps.DeleteFunc(group.Updates, func(_ string, n uint64) bool { return n == 0 })
	for _, field := range group.Fields {
		if field.Name == "Count" && e.Destroy > 0 {
			field.Annotations = []string{"forces destroy"}
		} else if field.Name == "Count" && e.Create > 0 {
			field.Annotations = []string{"forces create"}
		}
	}
	for _, task := range group.Tasks {
		switch {
		case task.Type == diffAdded:
			task.Annotations = []string{"forces create"}
		case task.Type == diffDeleted:
			task.Annotations = []string{"forces destroy"}
		case task.Type == diffEdited && e.Replace+e.Canary > 0:
			task.Annotations = []string{"forces create/destroy update"}
		case task.Type == diffEdited && e.InPlace > 0:
			task.Annotations = []string{"forces in-place update"}
		}
	}
}
