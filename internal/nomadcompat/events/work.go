package events

import (
	"maps"
	"reflect"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func jobs(t *touched) (events []Event, _ error) {
	for key := range t.jobs {
		was, job, s := t.before.Job(key), t.after.Job(key), t.after
		gone := job == nil || job.Purged
		if gone && (was == nil || was.Purged) {
			continue
		} else if job == nil {
			job, s = was, t.before
		}
		view, err := nomadcompat.NewJobView(s, job, s.Spec(key, job.Version))
		if err != nil {
			return nil, err
		}
		outline(&view.Job)
		e := Event{Type: "JobRegistered", Key: key.ID, Namespace: key.Namespace, Payload: Payload{Job: view, Deleted: gone}}
		if gone || job.Stopped {
			e.Type = "JobDeregistered"
		}
		events = append(events, e)
	}
	return events, nil
}

// outline keeps of a job's groups and tasks only the fields named here. A stream is often copied to
// a log or a chat, and most other fields are places where people put credentials.
func outline(job *api.Job) {
	job.Payload = nil
	for i, g := range job.TaskGroups {
		maps.DeleteFunc(g.Meta, func(key, _ string) bool { return strings.HasPrefix(key, "berth.volume.") })
		for _, v := range g.Volumes {
			if v != nil && v.MountOptions != nil && len(v.MountOptions.MountFlags) > 0 {
				v.MountOptions.MountFlags = []string{model.Redacted}
			}
		}
		group := &api.TaskGroup{
			Name: g.Name, Count: g.Count, Meta: g.Meta, Constraints: g.Constraints, Networks: g.Networks, Volumes: g.Volumes, Update: g.Update,
		}
		for _, t := range g.Tasks {
			task := &api.Task{
				Name: t.Name, Driver: t.Driver, User: t.User, Meta: t.Meta, Lifecycle: t.Lifecycle, Resources: t.Resources,
				VolumeMounts: t.VolumeMounts, CSIPluginConfig: t.CSIPluginConfig,
			}
			if image, ok := t.Config["image"]; ok {
				task.SetConfig("image", image)
			}
			group.Tasks = append(group.Tasks, task)
		}
		job.TaskGroups[i] = group
	}
}

func evals(t *touched) (events []Event, _ error) {
	for id := range t.evals {
		if eval := t.after.Eval(id); eval != nil {
			v := nomadcompat.NewEvalView(t.after, eval)
			events = append(events, Event{
				Type: "EvaluationUpdated", Key: v.ID, Namespace: v.Namespace, FilterKeys: []string{v.JobID, v.DeploymentID}, Payload: Payload{Evaluation: v},
			})
		}
	}
	return events, nil
}

func deployments(t *touched) (events []Event, _ error) {
	for id := range t.deployments {
		if d := t.after.Deployment(id); d != nil {
			events = append(events, Event{
				Type: deploymentType(t.before.Deployment(id), d), Key: string(id), Namespace: d.Job.Namespace, FilterKeys: []string{d.Job.ID},
				Payload: Payload{Deployment: nomadcompat.NewDeploymentView(t.after, d)},
			})
		}
	}
	return events, nil
}

func deploymentType(was, d *model.Deployment) string {
	kind := "DeploymentStatusUpdate"
	if was == nil {
		return kind
	}
	for name, old := range was.Groups {
		switch now := d.Groups[name]; {
		case now.Promoted && !old.Promoted:
			return "DeploymentPromotion"
		case was.Status == d.Status && (now.Healthy != old.Healthy || now.Unhealthy != old.Unhealthy):
			kind = "DeploymentAllocHealth"
		}
	}
	return kind
}

func allocs(t *touched) (events []Event, _ error) {
	for id := range t.allocs {
		was, a, kind := t.before.Alloc(id), t.after.Alloc(id), "AllocationUpdated"
		switch {
		case a == nil:
			continue
		case was == nil:
			kind = "AllocationCreated"
		case a.Stop != was.Stop:
			kind = "AllocationUpdateDesiredStatus"
		case reflect.DeepEqual(nomadcompat.NewAllocStubView(t.before, was), nomadcompat.NewAllocStubView(t.after, a)):
			continue
		}
		v, err := nomadcompat.NewAllocView(t.after, a)
		if err != nil {
			return nil, err
		}
		v.Job = nil
		events = append(events, Event{
			Type: kind, Key: v.ID, Namespace: v.Namespace, FilterKeys: []string{v.JobID, v.DeploymentID}, Payload: Payload{Allocation: v},
		})
	}
	return events, nil
}

func services(t *touched) (events []Event, _ error) {
	tell := func(kind string, s model.State, r model.Registration) {
		v := nomadcompat.NewRegistrationView(s, r)
		events = append(events, Event{
			Type: kind, Key: v.ID, Namespace: v.Namespace, FilterKeys: []string{v.JobID, v.ServiceName}, Payload: Payload{Service: v},
		})
	}
	for id := range t.allocs {
		former := map[string]model.Registration{}
		for _, r := range t.before.AllocServices(id) {
			former[r.Key()] = r
		}
		for _, r := range t.after.AllocServices(id) {
			if !reflect.DeepEqual(former[r.Key()], r) {
				tell("ServiceRegistration", t.after, r)
			}
			delete(former, r.Key())
		}
		for _, r := range former {
			tell("ServiceDeregistration", t.before, r)
		}
	}
	return events, nil
}
