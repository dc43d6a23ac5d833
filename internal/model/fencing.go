package model

import (
	"slices"

	"github.com/berth-project/berth/internal/problem"
)

// Evidence is why a node can no longer write to a volume (G2). Silence is none.
type Evidence string

// The kinds of evidence.
const (
	ByUnmount  Evidence = "unmount"
	ByReboot   Evidence = "reboot"
	ByDetach   Evidence = "detach"
	ByOperator Evidence = "operator"
	ByLease    Evidence = "lease"
)

// Handover is the last time that a node gave up, or was made to give up, a volume.
type Handover struct {
	From     NodeID
	Evidence Evidence
}

// Fencing says whether a plugin's detach cuts a node's access.
type Fencing string

// The values of a plugin's fencing. Unset goes by [FencingPlugins].
const (
	FencingDetach Fencing = "detach"
	FencingNone   Fencing = "none"
)

// FencingPlugins are the plugins, by the names that they report, whose detach has a
// hypervisor take the disk from the machine.
var FencingPlugins = []string{
	"block.csi.vultr.com",
	"cinder.csi.openstack.org",
	"csi.hetzner.cloud",
	"csi.scaleway.com",
	"disk.csi.azure.com",
	"dobs.csi.digitalocean.com",
	"ebs.csi.aws.com",
	"linodebs.csi.linode.com",
	"pd.csi.storage.gke.io",
}

// Fences reports whether the plugin's detach is evidence. Any of its tasks on a present
// node may say so, and one that denies it wins.
func (s State) Fences(id PluginID) bool {
	said := func(what Fencing) bool {
		for n := range list[*Node](s, fencingIndex(id, what)) {
			if s.Absence(n.ID) == nil {
				return true
			}
		}
		return false
	}
	return !said(FencingNone) && said(FencingDetach)
}

// fencing is what the instance says of its detach, if anything.
func (p *PluginInstance) fencing() Fencing {
	if p.Fencing == "" && slices.Contains(FencingPlugins, p.Info.Name) {
		return FencingDetach
	}
	return p.Fencing
}

func fencingIndex(id PluginID, says Fencing) string {
	return "fencing-nodes/" + join(string(id), string(says))
}

// Twin says which other node the plugin knows by the same ID as the instance's node, or
// returns nil. An attach would reach either, and a detach would cut off both.
func (s State) Twin(node NodeID, instance *PluginInstance) *problem.Problem {
	if instance.Info.CSINode == "" || !instance.Type.Serves(NodePlugin) {
		return nil
	}
	for other := range list[*Node](s, csiNodeIndex(instance)) {
		if other.ID != node && !s.retired(other.ID) {
			return problem.New(problem.DuplicateNodeID, "plugin %q gives nodes %s and %s the same ID, %q",
				instance.ID, s.NodeName(node), other.Name, instance.Info.CSINode)
		}
	}
	return nil
}

// retired reports whether the node is known to be off, and is owed no detach.
func (s State) retired(id NodeID) bool {
	for at := range s.NodeAttachments(id) {
		if at.Phase != Stale {
			return false
		}
	}
	absence := s.Absence(id)
	return absence != nil && absence.Fenced
}

func csiNodeIndex(instance *PluginInstance) string {
	return "csi-nodes/" + join(string(instance.ID), instance.Info.CSINode)
}

// Sparing says why nothing is taken from a down node for now.
func Sparing(node string) *problem.Problem {
	return problem.New(problem.Unfenced, "node %s is down, but volumes do not move by themselves while more than half of the nodes are silent", node).
		Fix("Bring the nodes back or, for each whose machine is off, run `berth node fence`.")
}
