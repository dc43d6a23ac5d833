package nomadcompat

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// NewScaleView counts the allocations of each group that have not been stopped, and lists its scaling events.
func NewScaleView(s model.State, job *model.Job) (*api.JobScaleStatusResponse, error) {
	v := &api.JobScaleStatusResponse{
		JobID: job.Key.ID, Namespace: job.Key.Namespace, JobStopped: job.Stopped, TaskGroups: map[string]api.TaskGroupScaleStatus{},
		JobCreateIndex: uint64(job.CreateIndex), JobModifyIndex: uint64(job.ModifyIndex),
	}
	for _, group := range s.Spec(job.Key, job.Version).Groups {
		events, err := viewScalings(s.Annals(job.Key), group.Name)
		if err != nil {
			return nil, err
		}
		counts := api.TaskGroupScaleStatus{Desired: group.Count, Events: events}
		for a := range s.JobAllocs(job.Key) {
			if a.Group != group.Name || !s.Live(a) {
				continue
			}
			counts.Placed++
			if viewClientStatus(s, a) == api.AllocClientStatusRunning {
				counts.Running++
			}
			if a.Healthy() {
				counts.Healthy++
			} else if a.Unhealthy() {
				counts.Unhealthy++
			}
		}
		v.TaskGroups[group.Name] = counts
	}
	return v, nil
}

func viewScalings(annals *model.Annals, group string) (events []api.ScalingEvent, _ error) {
	for _, s := range annals.Scalings {
		if s.Group != group {
			continue
		}
		event := api.ScalingEvent{PreviousCount: int64(s.Previous), Error: s.Failed, Message: s.Message, Time: uint64(viewTime(s.At))}
		if s.Count != nil {
			event.Count, event.EvalID = new(int64(*s.Count)), new(string(s.Eval))
		}
		if len(s.Meta) > 0 {
			if err := json.Unmarshal(s.Meta, &event.Meta); err != nil {
				return nil, fmt.Errorf("read a scaling event of job %q: %w", annals.Job.ID, err)
			}
		}
		events = append(events, event)
	}
	return events, nil
}
