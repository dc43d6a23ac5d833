package provision

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Errand says which controllers may be asked about the volume's storage as the spec describes it.
func Errand(v *model.Volume, spec model.VolumeSpec) model.Errand {
	e := model.Errand{Plugin: spec.Plugin}
	switch {
	case v != nil && v.Storage != nil:
		e.Places = v.Storage.Topologies
	case v != nil && v.Work != nil && v.Work.Site != nil:
		e.Places = []model.Topology{v.Work.Site}
	case spec.Topology != nil && spec.External != "":
		e.Places = spec.Topology.Required
	}
	return e
}

// Creator chooses the controller that makes new storage: one in the most preferred place,
// on a node that takes work. Among equals the name decides, which spreads volumes out.
func Creator(s model.State, spec model.VolumeSpec) (*model.PluginInstance, *problem.Problem) {
	request := cmp.Or(spec.Topology, &model.TopologyRequest{})
	type candidate struct {
		*model.PluginInstance
		node *model.Node
	}
	var inside []candidate
	for n, instance := range s.ControllerHosts(spec.Plugin) {
		if instance.Bound() && (len(request.Required) == 0 || instance.Info.Topology.Within(request.Required...)) {
			inside = append(inside, candidate{instance, n})
		}
	}
	if len(inside) == 0 {
		_, controller, why := s.Controller(spec.Plugin)
		return controller, why
	}
	rank := func(c candidate) []int {
		preference := slices.IndexFunc(request.Preferred, func(t model.Topology) bool { return c.Info.Topology.Within(t) })
		return []int{penalty(!c.Healthy()), penalty(preference < 0), preference, penalty(s.Order(c.node.ID).Ineligible)}
	}
	best := slices.MinFunc(inside, func(a, b candidate) int {
		return cmp.Or(slices.Compare(rank(a), rank(b)), cmp.Compare(model.Digest(spec.Name, string(a.node.ID)), model.Digest(spec.Name, string(b.node.ID))))
	})
	return best.PluginInstance, best.Problem
}

func penalty(applies bool) int {
	if applies {
		return 1
	}
	return 0
}

// site is where a create must stay. An earlier one that may have had an effect keeps its
// place, unless the spec now rules that out.
func site(controller *model.PluginInstance, earlier *model.VolumeWork, spec model.VolumeSpec) model.Topology {
	if earlier != nil && earlier.Uncertain && earlier.Site != nil &&
		(spec.Topology == nil || len(spec.Topology.Required) == 0 || earlier.Site.Within(spec.Topology.Required...)) {
		return earlier.Site
	}
	if controller.Bound() {
		return controller.Info.Topology
	}
	return nil
}
