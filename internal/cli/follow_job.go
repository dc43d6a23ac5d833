package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// startingPatience is the time that a plugin or a volume gets to become ready,
// when that alone keeps a group from its place.
const startingPatience = 10 * time.Second

// rollout is a submitted version of a job, as last read.
type rollout struct {
	printer
	submitted nomadcompat.SubmittedView
	// began is when the command started to follow. Of an older allocation, only later events are news.
	began  time.Time
	job    *nomadcompat.JobView
	allocs []*nomadcompat.AllocStubView
	// instances are those of the plugins that the job runs.
	instances []nomadcompat.InstanceView
	// deployment is the version's, or nil. With toTheEnd, the command waits until that has ended.
	deployment *api.Deployment
	toTheEnd   bool
	// timed is whether the user gave a timeout.
	timed bool
}

func (c *client) followRun(ctx context.Context, id string, submitted nomadcompat.SubmittedView, toTheEnd bool) error {
	unfinished := fmt.Sprintf("Job %q stays queued, and starts as soon as it can. `berth job status %s` shows what it waits for.", id, id)
	began := time.Now()
	return c.follow(ctx, unfinished, func(ctx context.Context) (p progress, err error) {
		r := rollout{printer: c.printer, submitted: submitted, began: began, toTheEnd: toTheEnd, timed: c.cmd.IsSet("timeout")}
		// The job is read first: once it is evaluated, its allocations exist.
		if r.job, err = get[*nomadcompat.JobView](ctx, c, route("/v1/job/%s", id)); err != nil {
			return p, err
		}
		if *r.job.Type == api.JobTypeService {
			deployments, err := get[[]*api.Deployment](ctx, c, route("/v1/job/%s/deployments", id))
			if err != nil {
				return p, err
			}
			if i := slices.IndexFunc(deployments, func(d *api.Deployment) bool { return d.JobVersion == submitted.JobVersion }); i >= 0 {
				r.deployment = deployments[i]
			}
		}
		if r.allocs, err = get[[]*nomadcompat.AllocStubView](ctx, c, route("/v1/job/%s/allocations", id)); err != nil {
			return p, err
		}
		for _, plugin := range r.plugins() {
			view, err := get[nomadcompat.PluginView](ctx, c, route("/v1/plugin/csi/%s", plugin))
			if err != nil && !isNotFound(err) {
				return p, err
			}
			r.instances = append(r.instances, view.Instances...)
		}
		return r.progress(), nil
	})
}

func (r *rollout) plugins() []string {
	ids := map[string]bool{}
	for _, group := range r.job.TaskGroups {
		for _, task := range group.Tasks {
			if task.CSIPluginConfig != nil {
				ids[task.CSIPluginConfig.ID] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(ids))
}

func (r *rollout) progress() (p progress) {
	switch {
	case r.deploymentFailure() != nil && (r.toTheEnd || *r.job.Version != r.submitted.JobVersion):
		return progress{failure: r.deploymentFailure()}
	case *r.job.Stop:
		return progress{failure: fmt.Errorf("job %q has been stopped meanwhile", *r.job.ID)}
	case *r.job.Version != r.submitted.JobVersion:
		return progress{failure: fmt.Errorf("version %d of job %q has replaced this one meanwhile", *r.job.Version, *r.job.ID)}
	case !r.job.Evaluated:
		p.waits = append(p.waits, notYet("evaluation", "the scheduler has not looked at the job"))
	}
	p.waits = append(p.waits, placementWaits(r.job.Waits)...)
	for _, a := range slices.Backward(slices.SortedFunc(slices.Values(r.allocs), newestFirst)) {
		placedNow := a.CreateIndex >= r.submitted.JobModifyIndex
		if a.JobVersion != r.submitted.JobVersion || a.DesiredStatus != api.AllocDesiredStatusRun && !placedNow {
			continue
		}
		since := r.began
		if placedNow {
			since = time.Time{}
			p.events = append(p.events, event{a.ID, fmt.Sprintf("Allocation %s (%s) is placed on %s", r.id(a.ID), a.Name, a.NodeName)})
		}
		p.events = append(p.events, r.taskEvents(a, since)...)
		if a.ClientStatus == api.AllocClientStatusFailed && (!r.toTheEnd || r.deployment == nil) {
			p.failure = r.failure(a)
		}
		p.waits = append(p.waits, r.allocProgress(a)...)
	}
	r.deploymentProgress(&p)
	if len(p.waits) == 0 {
		p.outcome = r.outcome()
	}
	return p
}

func placementWaits(blocked []problem.Problem) (waits []wait) {
	for _, why := range blocked {
		w := newWait("job", why)
		w.patience = new(placementPatience(why.Code))
		waits = append(waits, w)
	}
	return waits
}

// placementPatience is short, since a blocked group most often needs a person.
func placementPatience(code problem.Code) time.Duration {
	if code == problem.PluginMissing || code == problem.PluginUnhealthy || code == problem.VolumeNotReady {
		return startingPatience
	}
	return 0
}

// allocProgress lists what keeps the allocation from counting as started.
func (r *rollout) allocProgress(a *nomadcompat.AllocStubView) []wait {
	if a.ClientStatus == api.AllocClientStatusPending || faltering(a, r.job.LookupTaskGroup(a.TaskGroup)) {
		if len(a.Waits) > 0 {
			return allocWaits(a)
		}
		return []wait{notYet(a.ID, "allocation %s has a task that does not run; `berth why %[1]s` says why", r.id(a.ID))}
	}
	var waits []wait
	for _, task := range r.job.LookupTaskGroup(a.TaskGroup).Tasks {
		if task.CSIPluginConfig == nil || a.ClientStatus != api.AllocClientStatusRunning {
			continue
		}
		switch i := slices.IndexFunc(r.instances, func(i nomadcompat.InstanceView) bool { return i.AllocID == a.ID && i.Task == task.Name }); {
		case i < 0:
			waits = append(waits, notYet(a.ID+task.Name, "plugin %q has not been probed", task.CSIPluginConfig.ID))
		case r.instances[i].Problem != nil:
			waits = append(waits, newWait(a.ID+task.Name, instanceWait(r.instances[i])))
		}
	}
	return waits
}

// faltering reports whether a task of a running allocation has no process yet, or has failed.
func faltering(a *nomadcompat.AllocStubView, group *api.TaskGroup) bool {
	for name, task := range a.TaskStates {
		if task.State == string(model.TaskPending) && !runsLast(group, name) || task.Failed {
			return a.ClientStatus == api.AllocClientStatusRunning
		}
	}
	return false
}

// taskEvents lists what has happened to the allocation's tasks since a time.
func (p printer) taskEvents(a *nomadcompat.AllocStubView, since time.Time) []event {
	var events []event
	for _, name := range slices.Sorted(maps.Keys(a.TaskStates)) {
		for _, e := range a.TaskStates[name].Events {
			if e.Type != api.TaskReceived && time.Unix(0, e.Time).After(since) {
				events = append(events, event{
					id:   fmt.Sprint(a.ID, name, e.Time, e.Type, e.DisplayMessage),
					text: fmt.Sprintf("Allocation %s, task %q: %s", p.id(a.ID), name, eventText(e)),
				})
			}
		}
	}
	return events
}

func eventText(e *api.TaskEvent) string {
	if e.DisplayMessage == "" || e.Type == api.TaskStarted {
		return e.Type
	}
	return e.Type + ": " + e.DisplayMessage
}

// failure quotes the failed task's last event, after the one that led to it.
func (r *rollout) failure(a *nomadcompat.AllocStubView) error {
	for _, name := range slices.Sorted(maps.Keys(a.TaskStates)) {
		task := a.TaskStates[name]
		if !task.Failed || len(task.Events) == 0 {
			continue
		}
		last := len(task.Events) - 1
		words := eventText(task.Events[last])
		if task.Events[last].Type == api.TaskNotRestarting && last > 0 {
			words = eventText(task.Events[last-1]) + "; " + words
		}
		return fmt.Errorf("allocation %s failed in task %q: %s\nIts output is in `berth alloc logs -stderr %[1]s %[2]s`", r.id(a.ID), name, oneLine(words))
	}
	return fmt.Errorf("allocation %s failed; `berth alloc status %[1]s` shows its events", r.id(a.ID))
}

func (r *rollout) outcome() string {
	current := slices.DeleteFunc(slices.Clone(r.allocs), func(a *nomadcompat.AllocStubView) bool {
		return a.JobVersion != r.submitted.JobVersion || a.DesiredStatus != api.AllocDesiredStatusRun
	})
	switch {
	case len(current) == 0:
		return fmt.Sprintf("Job %q asks for no allocation", *r.job.ID)
	case !slices.ContainsFunc(current, func(a *nomadcompat.AllocStubView) bool { return a.ClientStatus == api.AllocClientStatusRunning }):
		return fmt.Sprintf("Job %q is complete", *r.job.ID)
	case len(r.plugins()) > 0:
		return fmt.Sprintf("Job %q is running, and its plugin is healthy", *r.job.ID)
	default:
		return fmt.Sprintf("Job %q is running", *r.job.ID)
	}
}
