package explain

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Plugin explains a plugin. It returns nil if no job declares it and no node reports it.
func Plugin(s model.State, id model.PluginID, sees Sight) *Answer {
	paths := newInquiry(s, sees).pluginPaths(id)
	if len(paths) == 0 {
		return nil
	}
	summary := "it is healthy, with " + english.Plural(len(paths), "instance", "")
	return answer(Answer{Kind: OfPlugin, ID: string(id), Summary: summary}, slices.Values(paths))
}

// pluginPaths has a path for each instance, and for each that a job owes and has not started.
func (q *inquiry) pluginPaths(id model.PluginID) []Path {
	if paths, known := q.plugins[id]; known {
		return paths
	}
	q.plugins[id] = nil // A plugin's own job may use one of its volumes.
	var paths []Path
	reported := map[model.AllocID]bool{}
	for n, instance := range q.Instances(id) {
		paths, reported[instance.Alloc] = append(paths, q.instancePath(n, instance)), true
	}
	var stopped, declaring *model.Job
	for job := range q.PluginJobs(id) {
		if !slices.ContainsFunc(q.Spec(job.Key, job.Version).Plugins(), func(t model.PluginTask) bool { return t.ID == id }) {
			continue
		}
		if job.Stopped {
			stopped = job
			continue
		}
		declaring = job
		for p := range q.jobPaths(job) {
			if p.Root() != nil && !reported[p.Alloc] {
				paths = append(paths, q.owedPath(id, job, p))
			}
		}
	}
	switch {
	case len(paths) > 0:
	case declaring != nil:
		paths = []Path{q.owedPath(id, declaring, q.idlePath(id, declaring))}
	case stopped != nil && !stopped.Purged:
		paths = []Path{q.owedPath(id, stopped, q.idlePath(id, stopped))}
	}
	q.plugins[id] = paths
	return paths
}

// owedPath is a held path of the plugin's job or, if that is out of sight, only the fact.
func (q *inquiry) owedPath(id model.PluginID, job *model.Job, held Path) Path {
	if q.sees(job.Key.Namespace) {
		return held
	}
	p := Path{Title: fmt.Sprintf("an instance of plugin %q", id), Plugin: id, Steps: []Step{{Name: StepStart}}}
	p.holdAt(StepStart, Cause{Problem: *problem.New(problem.PluginMissing, "a job that runs plugin %q is stopped or held up, and your token may not read it", id).
		Fix("Ask its operator to run `berth why plugin %s`.", id).Dated(held.Root().Since)})
	return p
}

// pluginAlloc is the instance's allocation, or nil if that is gone or out of sight.
func (q *inquiry) pluginAlloc(instance *model.PluginInstance) *model.Alloc {
	if a := q.Alloc(instance.Alloc); a != nil && q.sees(a.Job.Namespace) {
		return a
	}
	return nil
}

// idlePath is for a plugin whose job has no instance, and waits for nothing.
func (q *inquiry) idlePath(id model.PluginID, job *model.Job) Path {
	cause := Cause{
		Problem: *problem.New(problem.PluginMissing, "job %q, which runs plugin %q, has no task that serves it", job.Key.ID, id).
			Fix("Check the job's count, and that a node meets its constraints."),
		Look: []string{command(job.Key.Namespace, "job status", job.Key.ID)},
	}
	if job.Stopped {
		cause = Cause{
			Problem: *problem.New(problem.PluginMissing, "job %q, which runs plugin %q, is stopped", job.Key.ID, id).Fix("Run that job again."),
			Command: command(job.Key.Namespace, "job revert", job.Key.ID, fmt.Sprint(job.Version)),
		}
	}
	cause.Problem = *cause.Dated(cmp.Or(q.Eval(job.Eval), &model.Evaluation{}).Created)
	p := Path{Title: fmt.Sprintf("job %q", job.Key.ID), Job: job.Key.ID, Plugin: id, Steps: []Step{{Name: model.StepPlace}, {Name: StepStart, State: Ahead}}}
	p.holdAt(model.StepPlace, cause)
	return p
}

func (q *inquiry) instancePath(n *model.Node, instance *model.PluginInstance) Path {
	p := Path{
		Title: fmt.Sprintf("%s %s (%s) on node %s", instance.Type, instance.ID, instance.Alloc.Short(), n.Name),
		Alloc: instance.Alloc, Node: n.Name, NodeID: n.ID, Plugin: instance.ID,
		Steps: []Step{
			{model.StepPlace, Done, "on node " + n.Name}, {StepStart, Done, "its task runs"},
			{StepProbe, Done, instance.Info.Name + " " + instance.Info.Version},
			{StepPropagation, Done, "its mounts reach the host"}, {Name: StepCalls, State: Done},
		},
	}
	if !instance.Type.Serves(model.NodePlugin) {
		p.Steps[p.index(StepPropagation)] = Step{StepPropagation, Skipped, "a controller mounts nothing"}
	}
	a := q.pluginAlloc(instance)
	if a != nil {
		p.Job, p.Notices = a.Job.ID, q.isolation(a, instance)
	}
	why, step := instanceProblem(q.State, n, instance)
	if why == nil {
		return p
	}
	causes := []Cause{q.remedy(scene{}, *why)}
	if why.Code == problem.NodeDown {
		// Another node may have this one's name.
		causes[0] = Cause{Problem: *why}
		q.nodeRemedy(&causes[0], n.ID)
	} else if a != nil {
		causes[0].Look = q.pluginLogs(instance)
		// A task that does not run explains a failed probe better than the probe does.
		if root := q.allocPaths(a)[0].Root(); root != nil && step == StepProbe {
			causes, step = append(causes, *root), StepStart
		}
	}
	if why.Code == problem.PluginDegraded {
		causes[0].Look = append(causes[0].Look, command("", "plugin check", string(instance.ID)))
	}
	p.holdAt(step, causes...)
	return p
}

// instanceProblem is what is wrong with the instance, or nil, and at which step.
func instanceProblem(s model.State, n *model.Node, instance *model.PluginInstance) (*problem.Problem, model.Step) {
	why, step := instance.Problem, StepProbe
	switch {
	case why == nil && instance.Degraded != nil:
		return instance.Degraded.At("", n.Name, ""), StepCalls
	case why == nil:
		return s.Twin(n.ID, instance), StepCalls
	case why.Code == problem.NodeDown:
		return why.At("", n.Name, "").Dated(s.Absence(n.ID).Since), model.StepPlace
	case why.Code == problem.PluginIsolated:
		step = StepPropagation
	}
	return why.At("", n.Name, "").Dated(instance.Since), step
}

// isolation names the settings of a plugin's task that keep it and the host from seeing the same (G4).
func (q *inquiry) isolation(a *model.Alloc, instance *model.PluginInstance) (notices []string) {
	for _, task := range q.AllocGroup(a).Tasks {
		for _, m := range task.Config.Mounts {
			if task.Name == instance.Task && m.UnsharedRoot() {
				notices = append(notices, fmt.Sprintf("Plugin %q has the host's root at %s without shared propagation. If it runs the host's programs there, "+
					"mount that rshared, and keep its own files in ${BERTH_PLUGIN_DIR}, which has one path on both sides", instance.ID, m.Target))
			}
		}
	}
	return notices
}

func (q *inquiry) pluginLogs(instance *model.PluginInstance) []string {
	if a := q.pluginAlloc(instance); a != nil {
		return []string{command(a.Job.Namespace, "alloc logs -stderr", a.ID.Short(), instance.Task)}
	}
	return nil
}

// answering lists the instances that may have taken the step's call for the node.
func (q *inquiry) answering(id model.PluginID, step model.Step, node string) iter.Seq[*model.PluginInstance] {
	onNode := slices.Contains([]model.Step{model.StepStage, model.StepPublish, model.StepVerify, model.StepUnpublish, model.StepUnstage}, step)
	return func(yield func(*model.PluginInstance) bool) {
		for n, instance := range q.Instances(id) {
			serves := onNode && n.Name == node && instance.Type.Serves(model.NodePlugin) || !onNode && instance.Type.Serves(model.ControllerPlugin)
			if serves && !yield(instance) {
				return
			}
		}
	}
}
