package model

import (
	"iter"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/problem"
)

// Plugins lists the group's plugin tasks.
func (g *Group) Plugins() []PluginTask {
	var plugins []PluginTask
	for i := range g.Tasks {
		if plugin := g.Tasks[i].Plugin; plugin != nil {
			plugins = append(plugins, *plugin)
		}
	}
	return plugins
}

// Plugins lists the job's plugin tasks.
func (s *JobSpec) Plugins() []PluginTask {
	var plugins []PluginTask
	for i := range s.Groups {
		plugins = append(plugins, s.Groups[i].Plugins()...)
	}
	return plugins
}

// Instances lists the plugin's tasks on all nodes. A plugin has no record of its
// own: it is what the nodes report, so there is no count to drift (G8).
func (s State) Instances(id PluginID) iter.Seq2[*Node, *PluginInstance] {
	return s.instances("plugin-nodes/", id)
}

// ControllerHosts is [State.Instances] for only those nodes that run a controller of the plugin.
func (s State) ControllerHosts(id PluginID) iter.Seq2[*Node, *PluginInstance] {
	return s.instances("controller-nodes/", id)
}

func (s State) instances(index string, id PluginID) iter.Seq2[*Node, *PluginInstance] {
	return func(yield func(*Node, *PluginInstance) bool) {
		for n := range list[*Node](s, index+join(string(id))) {
			instances := s.NodePlugins(n)
			for i := range instances {
				if instances[i].ID == id && !yield(n, &instances[i]) {
					return
				}
			}
		}
	}
}

// PluginIDs lists the plugins that have a task on some node.
func (s State) PluginIDs() iter.Seq[PluginID] {
	ids := map[PluginID]bool{}
	for n := range s.Nodes() {
		for i := range n.Plugins {
			ids[n.Plugins[i].ID] = true
		}
	}
	return slices.Values(slices.Sorted(maps.Keys(ids)))
}

// NodePlugins lists the node's plugin tasks. Those of an absent node are not healthy,
// whatever it last said.
func (s State) NodePlugins(n *Node) []PluginInstance {
	absence := s.Absence(n.ID)
	if absence == nil {
		return n.Plugins
	}
	instances := slices.Clone(n.Plugins)
	for i := range instances {
		instances[i].Problem = problem.New(problem.NodeDown, "plugin %q runs on node %s, which is down", instances[i].ID, n.Name)
		if !absence.Down {
			instances[i].Problem = problem.New(problem.NodeDown, "plugin %q runs on node %s, whose agent is stopped", instances[i].ID, n.Name)
		}
	}
	return instances
}

// PluginJobs lists the jobs of which some version runs the plugin or, without an ID, any plugin.
func (s State) PluginJobs(id PluginID) iter.Seq[*Job] {
	index := "plugin-specs"
	if id != "" {
		index += "/" + join(string(id))
	}
	return func(yield func(*Job) bool) {
		seen := map[JobKey]bool{}
		for spec := range list[*JobSpec](s, index) {
			if job := s.Job(spec.Key); job != nil && !seen[spec.Key] && !yield(job) {
				return
			}
			seen[spec.Key] = true
		}
	}
}

// Declared reports whether a running job or task is meant to play the role for the plugin.
func (s State) Declared(id PluginID, role PluginType) bool {
	for spec := range list[*JobSpec](s, "plugin-specs/"+join(string(id))) {
		if job := s.Job(spec.Key); job == nil || job.Stopped || job.Version != spec.Version {
			continue
		}
		for _, plugin := range spec.Plugins() {
			if plugin.ID == id && plugin.Type.Serves(role) {
				return true
			}
		}
	}
	for _, instance := range s.Instances(id) {
		if instance.Type.Serves(role) {
			return true
		}
	}
	return false
}

// NodeService returns a healthy node plugin from the list, or says why there is none.
func NodeService(instances []PluginInstance, id PluginID) (*PluginInstance, *problem.Problem) {
	var why *problem.Problem
	for i := range instances {
		switch instance := &instances[i]; {
		case instance.ID != id || !instance.Type.Serves(NodePlugin):
		case instance.Healthy():
			return instance, nil
		default:
			why = instance.Problem
		}
	}
	if why == nil {
		why = problem.New(problem.PluginMissing, "plugin %q is not running on the node", id)
	}
	return nil, why
}
