package place

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// neededForSnapshot keeps a controller until the snapshots that only it can finish or delete are
// done. One that is bound to a place has no stand-in on another node.
func (j *jobPlan) neededForSnapshot(a *model.Alloc, plugin model.PluginTask) *problem.Problem {
	for snap := range j.draft.BusySnapshots() {
		if snap.Key.Plugin != plugin.ID || !plugin.Type.Serves(model.ControllerPlugin) || snap.Step() == "" || snap.Effort.Stalled {
			continue
		}
		needed := !snap.Bound && !j.covered(a, plugin.ID, model.ControllerPlugin)
		for _, instance := range j.draft.Instances(plugin.ID) {
			if snap.Bound && instance.Alloc == a.ID && instance.Info.Topology.Within(snap.Places...) {
				needed = !j.covered(a, plugin.ID, model.NodePlugin)
			}
		}
		if needed {
			return problem.New(problem.PluginNeeded, "plugin %q stays until snapshot %q is ready or deleted", plugin.ID, snap.Key.Name).
				At(snap.Members[0].Volume, j.draft.NodeName(a.Node), string(snap.Step())).Fix("The plugin then stops by itself.")
		}
	}
	return nil
}
