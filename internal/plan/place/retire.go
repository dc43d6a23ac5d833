package place

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

// The reasons for a stop that leaves its slot vacant.
const (
	reasonStopped  = "the job was stopped"
	reasonUnwanted = "the job no longer asks for it"
)

const reasonDrained = "its node is being drained"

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
		return reasonDrained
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
		if volume, needed := j.dependant(a, plugin); needed {
			return problem.New(problem.PluginNeeded, "plugin %q stays until the volume is unmounted and detached", plugin.ID).
				At(volume.ID, j.draft.NodeName(a.Node), "")
		}
	}
	return nil
}

// covered reports whether another task takes over the role: the allocation's replacement, or a
// healthy instance that is staying. For storage in places, a controller must be able to serve them.
func (j *jobPlan) covered(a *model.Alloc, id model.PluginID, role model.PluginType, places ...model.Topology) bool {
	near := func(node model.NodeID) bool { return role == model.ControllerPlugin || node == a.Node }
	if next := j.draft.Alloc(a.Next); next != nil && near(next.Node) && j.draft.Live(next) &&
		slices.ContainsFunc(j.draft.AllocGroup(next).Plugins(), func(p model.PluginTask) bool {
			// Only once a monolith runs is it known which place it serves.
			return p.ID == id && p.Type.Serves(role) && (len(places) == 0 || next.Node == a.Node || p.Type != model.MonolithPlugin)
		}) {
		return true
	}
	for node, instance := range j.draft.Instances(id) {
		if instance.Alloc != a.ID && near(node.ID) && instance.Type.Serves(role) && reaches(instance, places) && j.staying(instance) {
			return true
		}
	}
	return false
}

// reaches reports whether the instance's controller may be asked about storage in the places.
func reaches(instance *model.PluginInstance, places []model.Topology) bool {
	return len(places) == 0 || !instance.Bound() || instance.Info.Topology.Within(places...)
}

// soleController returns the test of whether storage in some places has only the allocation's controller to rely on.
func (j *jobPlan) soleController(a *model.Alloc, plugin model.PluginTask) func([]model.Topology) bool {
	own := &model.PluginInstance{}
	for _, instance := range j.draft.Instances(plugin.ID) {
		if instance.Alloc == a.ID {
			own = instance
		}
	}
	return func(places []model.Topology) bool {
		return plugin.Type.Serves(model.ControllerPlugin) && reaches(own, places) && !j.covered(a, plugin.ID, model.ControllerPlugin, places...)
	}
}

// staying reports whether the instance is healthy and not on its way out.
func (p *pass) staying(instance *model.PluginInstance) bool {
	a := p.draft.Alloc(instance.Alloc)
	return instance.Healthy() && a != nil && !a.Stop && a.Held == nil
}

// dependant returns a volume that needs the allocation's plugin, and has no other to turn to.
func (j *jobPlan) dependant(a *model.Alloc, plugin model.PluginTask) (model.VolumeKey, bool) {
	mounts := plugin.Type.Serves(model.NodePlugin) && !j.covered(a, plugin.ID, model.NodePlugin)
	controls := j.soleController(a, plugin)
	needs := func(h model.Handle, on model.NodeID, attaches bool, places []model.Topology) bool {
		return h.Plugin == plugin.ID && (mounts && on == a.Node || attaches && controls(places))
	}
	for at := range j.draft.Attachments() {
		if needs(at.Handle, at.Node, at.NeedsAttach && at.Phase != model.Stale, at.Topologies) {
			return at.Volume, true
		}
	}
	// An allocation that was just placed has no attachment yet, and may be getting one even as it is stopped.
	for user := range j.draft.Allocs() {
		for _, claim := range user.Claims {
			if v := j.draft.Volume(claim.Volume); !j.draft.Over(user) && v != nil && v.Storage != nil &&
				needs(claim.Handle, user.Node, v.Storage.NeedsAttach, v.Storage.Topologies) {
				return claim.Volume, true
			}
		}
	}
	for _, v := range slices.AppendSeq(slices.Collect(j.draft.AllEphemeralVolumes()), j.draft.BusyVolumes()) {
		if v.Spec.Plugin == plugin.ID && owedACall(v) && controls(provision.Errand(v, v.Spec).Places) {
			return v.Key, true
		}
	}
	return model.VolumeKey{}, false
}

// owedACall reports whether a create or a delete is under way, or is sure to come. One that has
// stalled may never end, and keeps no plugin.
func owedACall(v *model.Volume) bool {
	if v.Work != nil && v.Work.Step != model.StepValidate {
		return !v.Work.Stalled
	}
	return v.Origin != nil && v.Origin.Ephemeral && v.Storage != nil && v.Failure == nil && !v.Spec.Protect
}
