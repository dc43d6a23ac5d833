package nomadcompat

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// Document returns the job that a version was submitted as.
func Document(spec *model.JobSpec) (*api.Job, error) {
	job := new(api.Job)
	if err := json.Unmarshal(spec.Document, job); err != nil {
		return nil, fmt.Errorf("read the stored job %q: %w", spec.Key.ID, err)
	}
	return job, nil
}

// ChildDocument is a periodic job's document, changed to describe its child with that ID.
func ChildDocument(parent *model.JobSpec, id string) json.RawMessage {
	var job api.Job
	_ = json.Unmarshal(parent.Document, &job) // ToJob wrote it from this type.
	job.ID, job.Name, job.ParentID, job.Periodic = &id, &id, &parent.Key.ID, nil
	document, _ := json.Marshal(&job)
	return document
}

// Preserve gives the groups and tasks of a submitted job the counts or resources that they have in the spec.
func Preserve(job *api.Job, spec *model.JobSpec, counts, resources bool) error {
	stored, err := Document(spec)
	if err != nil {
		return err
	}
	for _, group := range job.TaskGroups {
		if group == nil || stored.LookupTaskGroup(orZero(group.Name)) == nil {
			continue
		}
		before := stored.LookupTaskGroup(orZero(group.Name))
		if counts {
			group.Count = before.Count
		}
		for _, task := range group.Tasks {
			for _, old := range before.Tasks {
				if resources && task != nil && task.Name == old.Name {
					task.Resources = old.Resources
				}
			}
		}
	}
	return nil
}
