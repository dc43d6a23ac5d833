package place

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// The reasons for a stop that leaves its slot vacant.
const (
	reasonStopped  = "the job was stopped"
	reasonUnwanted = "the job no longer asks for it"
)

// retire stops an allocation that is no longer wanted, unless it runs a plugin that
// an unmount or a detach still needs (G5).
func (j *jobPlan) retire(a *model.Alloc) {
	retired := *a
	retired.Held = j.stillNeeded(a)
	switch {
	case retired.Held == nil:
		retired.Stop, retired.StopReason = true, j.stopReason(a)
	case problem.Equal(retired.Held, a.Held):
		return
	}
	j.put(&retired)
}

func (j *jobPlan) stopReason(a *model.Alloc) string {
	switch {
	case j.job.Stopped:
		return reasonStopped
	case a.Replace != "":
		return "a user asked for its replacement"
	case j.draft.Down(a.Node):
		return "its node was down"
	case j.evicted(a):
		return "its node is being drained"
	case a.Next == "" && a.Canary:
		return "it was a canary, and its deployment has no more use for it"
	case a.Next == "":
		return reasonUnwanted
	case a.JobVersion == j.spec.Version:
		return "it failed and was replaced"
	default:
		return "a new version replaced it"
	}
}

func (j *jobPlan) stillNeeded(a *model.Alloc) *problem.Problem {
	absence := j.draft.Absence(a.Node)
	if j.draft.Status(a.ID).Phase.Final() || absence != nil && absence.Purge {
		return nil
	}
	for _, plugin := range j.draft.AllocGroup(a).Plugins() {
		if why := j.neededForSnapshot(a, plugin); why != nil {
			return why
		}
		for _, role := range []model.PluginType{model.NodePlugin, model.ControllerPlugin} {
			if !plugin.Type.Serves(role) || j.covered(a, plugin.ID, role) {
				continue
			}
			if volume, needed := j.dependant(plugin.ID, role, a.Node); needed {
				return problem.New(problem.PluginNeeded, "plugin %q stays until the volume is unmounted and detached", plugin.ID).
					At(volume.ID, j.draft.NodeName(a.Node), "")
			}
		}
	}
	return nil
}

// covered reports whether another task takes over the role: the allocation's
// replacement, or a healthy instance that is staying.
func (j *jobPlan) covered(a *model.Alloc, id model.PluginID, role model.PluginType) bool {
	near := func(node model.NodeID) bool { return role == model.ControllerPlugin || node == a.Node }
	plays := func(p model.PluginTask) bool { return p.ID == id && p.Type.Serves(role) }
	if next := j.draft.Alloc(a.Next); next != nil && near(next.Node) && j.draft.Live(next) &&
		slices.ContainsFunc(j.draft.AllocGroup(next).Plugins(), plays) {
		return true
	}
	for node, instance := range j.draft.Instances(id) {
		if instance.Alloc != a.ID && near(node.ID) && instance.Type.Serves(role) && j.staying(instance) {
			return true
		}
	}
	return false
}

// staying reports whether the instance is healthy and not on its way out.
func (p *planner) staying(instance *model.PluginInstance) bool {
	a := p.draft.Alloc(instance.Alloc)
	return instance.Healthy() && a != nil && !a.Stop && a.Held == nil
}

// dependant returns a volume that needs the plugin in that role.
func (j *jobPlan) dependant(id model.PluginID, role model.PluginType, node model.NodeID) (model.VolumeKey, bool) {
	needs := func(h model.Handle, on model.NodeID, attaches bool) bool {
		return h.Plugin == id && (role == model.NodePlugin && on == node || role == model.ControllerPlugin && attaches)
	}
	for at := range j.draft.Attachments() {
		if needs(at.Handle, at.Node, at.NeedsAttach && at.Phase != model.Stale) {
			return at.Volume, true
		}
	}
	// An allocation that was just placed has no attachment yet.
	for user := range j.draft.Allocs() {
		for _, claim := range user.Claims {
			if j.draft.Live(user) && needs(claim.Handle, user.Node, j.draft.Volume(claim.Volume).Storage.NeedsAttach) {
				return claim.Volume, true
			}
		}
	}
	for v := range j.draft.AllEphemeralVolumes() {
		if role == model.ControllerPlugin && v.Spec.Plugin == id && v.Exists() && v.Failure == nil {
			return v.Key, true
		}
	}
	for v := range j.draft.BusyVolumes() {
		if role == model.ControllerPlugin && v.Spec.Plugin == id && v.Work != nil && !v.Work.Stalled && v.Work.Step != model.StepValidate {
			return v.Key, true
		}
	}
	return model.VolumeKey{}, false
}
