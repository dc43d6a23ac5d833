package nomadcompat

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// PluginView is a plugin: the tasks that nodes report, and those that jobs still owe.
type PluginView struct {
	api.CSIPlugin
	Allocations []*AllocStubView
	Instances   []InstanceView
	// Fences is whether a detach counts as evidence that a node can no longer write.
	Fences bool
}

// InstanceView is one plugin task, as its node last probed it.
type InstanceView struct {
	NodeID   string
	NodeName string
	AllocID  string
	Task     string
	Type     model.PluginType
	Since    time.Time
	// Problem is nil while the instance is healthy.
	Problem *problem.Problem
	// Degraded says that its calls keep failing, or that its back end is ill.
	Degraded *problem.Problem
	// Warning says that another node has the same CSI node ID.
	Warning *problem.Problem
}

// NewPluginsView shows every plugin that a node reports or a job declares, by ID.
func NewPluginsView(s model.State) map[model.PluginID]*PluginView {
	plugins := viewPlugins{}
	for n := range s.Nodes() {
		for _, instance := range s.NodePlugins(n) {
			plugins.addInstance(n, &instance, s.Twin(n.ID, &instance))
		}
	}
	for job := range s.PluginJobs("") {
		plugins.addJob(s, job)
	}
	for id, p := range plugins {
		p.Fences = s.Fences(id)
		p.ControllersHealthy, p.NodesHealthy = viewHealthy(p.Controllers), viewHealthy(p.Nodes)
		p.ControllersExpected = max(p.ControllersExpected, len(p.Controllers))
		p.NodesExpected = max(p.NodesExpected, len(p.Nodes))
		p.ModifyIndex = uint64(s.Index)
	}
	return plugins
}

// NewPluginStubView shows the plugin in a listing.
func NewPluginStubView(p *PluginView) *api.CSIPluginListStub {
	return &api.CSIPluginListStub{
		ID:                  p.ID,
		Provider:            p.Provider,
		ControllerRequired:  p.ControllerRequired,
		ControllersHealthy:  p.ControllersHealthy,
		ControllersExpected: p.ControllersExpected,
		NodesHealthy:        p.NodesHealthy,
		NodesExpected:       p.NodesExpected,
		CreateIndex:         p.CreateIndex,
		ModifyIndex:         p.ModifyIndex,
	}
}

type viewPlugins map[model.PluginID]*PluginView

func (plugins viewPlugins) get(id model.PluginID) *PluginView {
	if plugins[id] == nil {
		plugins[id] = &PluginView{Allocations: []*AllocStubView{}, CSIPlugin: api.CSIPlugin{
			ID: string(id), Controllers: map[string]*api.CSIInfo{}, Nodes: map[string]*api.CSIInfo{},
		}}
	}
	return plugins[id]
}

func (plugins viewPlugins) addInstance(n *model.Node, instance *model.PluginInstance, twin *problem.Problem) {
	p := plugins.get(instance.ID)
	p.Provider, p.Version = cmp.Or(p.Provider, instance.Info.Name), cmp.Or(p.Version, instance.Info.Version)
	p.ControllerRequired = p.ControllerRequired || instance.Info.HasController
	viewAddInstance(p.Controllers, string(n.ID), instance, model.ControllerPlugin)
	viewAddInstance(p.Nodes, string(n.ID), instance, model.NodePlugin)
	p.Instances = append(p.Instances, InstanceView{
		NodeID: string(n.ID), NodeName: n.Name, AllocID: string(instance.Alloc), Task: instance.Task,
		Type: instance.Type, Since: instance.Since, Problem: instance.Problem, Degraded: instance.Degraded, Warning: twin,
	})
}

// addJob adds what the job owes. A job that runs always owes an instance, so that a
// client which waits for healthy to equal expected does not pass at zero.
func (plugins viewPlugins) addJob(s model.State, job *model.Job) {
	spec := s.Spec(job.Key, job.Version)
	live := map[string]int{}
	for a := range s.JobAllocs(job.Key) {
		if a.Lost || s.Status(a.ID).Phase.Final() {
			continue
		}
		if !a.Stop {
			live[a.Group]++
		}
		ids := map[model.PluginID]bool{}
		for _, task := range s.AllocGroup(a).Plugins() {
			ids[task.ID] = true
		}
		for id := range ids {
			p := plugins.get(id)
			p.Allocations = append(p.Allocations, NewAllocStubView(s, a))
		}
	}
	if job.Stopped || job.Purged {
		return
	}
	for _, group := range spec.Groups {
		owed := group.Count
		if spec.Type == model.System {
			owed = max(live[group.Name], 1)
		}
		for _, task := range group.Plugins() {
			p := plugins.get(task.ID)
			p.CreateIndex = cmp.Or(p.CreateIndex, uint64(job.CreateIndex))
			if task.Type.Serves(model.NodePlugin) {
				p.NodesExpected += owed
			}
			// A monolith that says it has no controller service owes none.
			if task.Type == model.ControllerPlugin || task.Type == model.MonolithPlugin && (p.ControllerRequired || p.Provider == "") {
				p.ControllersExpected += owed
			}
		}
	}
}

// viewAddInstance files the instance under the key if it plays the role. Nomad has
// room for one a node, so during a replacement the healthy one is shown.
func viewAddInstance(infos map[string]*api.CSIInfo, key string, instance *model.PluginInstance, role model.PluginType) {
	about := instance.Info
	if !instance.Type.Serves(role) || infos[key] != nil && infos[key].Healthy {
		return
	}
	if role == model.ControllerPlugin && instance.Type == model.MonolithPlugin && about.Name != "" && !about.HasController {
		return
	}
	info := &api.CSIInfo{
		PluginID:                 string(instance.ID),
		AllocID:                  string(instance.Alloc),
		Healthy:                  instance.Healthy(),
		HealthDescription:        "healthy",
		UpdateTime:               instance.Since,
		RequiresControllerPlugin: about.HasController,
		RequiresTopologies:       about.HasTopology,
	}
	if !instance.Healthy() {
		info.HealthDescription = instance.Problem.Error()
	} else if instance.Degraded != nil {
		info.HealthDescription = instance.Degraded.Error()
	}
	if role == model.ControllerPlugin {
		info.ControllerInfo = &api.CSIControllerInfo{
			SupportsCreateDelete: about.Creates, SupportsAttachDetach: about.Attaches, SupportsReadOnlyAttach: about.AttachesReadOnly,
			SupportsCreateDeleteSnapshot: about.Snapshots, SupportsListSnapshots: about.ListsSnapshots, SupportsClone: about.Clones, SupportsExpand: about.Expands,
			SupportsListVolumes: about.ListsVolumes, SupportsListVolumesAttachedNodes: about.ListsAttachments,
		}
	} else {
		info.NodeInfo = &api.CSINodeInfo{ID: about.CSINode, MaxVolumes: about.MaxVolumes, RequiresNodeStageVolume: about.Stages}
		info.NodeInfo.SupportsStats, info.NodeInfo.SupportsExpand = about.Stats, about.NodeExpands
		info.NodeInfo.SupportsCondition = about.StatsCondition || about.NodeHealth
		if len(about.Topology) > 0 {
			info.NodeInfo.AccessibleTopology = &api.CSITopology{Segments: about.Topology}
		}
	}
	infos[key] = info
}

func viewHealthy(infos map[string]*api.CSIInfo) int {
	return len(slices.DeleteFunc(slices.Collect(maps.Values(infos)), func(info *api.CSIInfo) bool { return !info.Healthy }))
}
