package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/problem"
)

// Errand is what a controller is wanted for.
type Errand struct {
	Plugin PluginID
	// Places are where the storage is, if it has a topology.
	Places []Topology
	// Linked holds the nodes that can be called. Nil stands for all that are present.
	Linked map[NodeID]bool
}

// Controller returns a healthy controller of the plugin, or says why there is none.
func (s State) Controller(id PluginID) (*Node, *PluginInstance, *problem.Problem) {
	return s.ControllerFor(Errand{Plugin: id})
}

// ControllerFor returns a healthy controller for the errand, or says why there is none.
// One inside the storage's topology comes first. A monolith outside it is never asked: it
// may know only its own node's storage, and would call any other deleted.
func (s State) ControllerFor(e Errand) (node *Node, controller *PluginInstance, why *problem.Problem) {
	for n, instance := range s.ControllerHosts(e.Plugin) {
		inside := len(e.Places) == 0 || n.topology(e.Plugin).Within(e.Places...)
		switch {
		case !instance.Type.Serves(ControllerPlugin) || !inside && instance.Bound():
		case !instance.Healthy():
			why = instance.Problem
		case e.Linked != nil && !e.Linked[n.ID]:
			why = problem.New(problem.Unavailable, "node %s, which runs a controller, is not connected", n.Name)
		case inside:
			return n, instance, nil
		case node == nil:
			node, controller = n, instance
		}
	}
	switch {
	case node != nil:
		return node, controller, nil
	case len(e.Places) > 0:
		return nil, nil, cmp.Or(why, problem.New(problem.PluginMissing, "no controller of plugin %q is running in %v", e.Plugin, e.Places))
	default:
		return nil, nil, cmp.Or(why, problem.New(problem.PluginMissing, "no controller of plugin %q is running", e.Plugin))
	}
}

// Bound reports whether the instance's controller belongs to its node's topology.
func (p *PluginInstance) Bound() bool { return p.Type == MonolithPlugin && len(p.Info.Topology) > 0 }

// Lacks refuses a deed for which the plugin does not have the capability.
func (id PluginID) Lacks(deed, capability string) *problem.Problem {
	return problem.New(problem.PluginUnsupported, "plugin %q cannot %s: it does not advertise %s", id, deed, capability)
}

func (n *Node) topology(id PluginID) Topology {
	for i := range n.Plugins {
		if instance := &n.Plugins[i]; instance.ID == id && instance.Type.Serves(NodePlugin) {
			return instance.Info.Topology
		}
	}
	return nil
}

// Within reports whether t has every segment of one of the places. Keys are
// case-insensitive (CSI, Topology).
func (t Topology) Within(places ...Topology) bool {
	return slices.ContainsFunc(places, func(place Topology) bool {
		for key, want := range place {
			if !t.has(key, want) {
				return false
			}
		}
		return true
	})
}

func (t Topology) has(key, value string) bool {
	for own, have := range t {
		if have == value && strings.EqualFold(own, key) {
			return true
		}
	}
	return false
}
