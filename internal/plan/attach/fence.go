package attach

import (
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// fence takes the storage from a node that was asked to release it and has not, if there
// is evidence that the node cannot write or if a detach will supply that (G2).
func fence(draft *model.Draft, at *model.Attachment) {
	if !unconfirmed(at) {
		return
	}
	node, absence := draft.Node(at.Node), draft.Absence(at.Node)
	next := *at
	next.Evidence = evidence(at, node, absence)
	if next.Evidence == "" && (at.Forced || !detachFences(draft.State, at)) {
		return
	}
	draft.DependOn(node)
	draft.DependOn(&model.Absence{Node: at.Node})
	next.Forced, next.Phase, next.Problem = true, model.Detaching, nil
	if at.NeedsAttach {
		draft.Put(&next)
	} else {
		end(draft, &next)
	}
}

// unconfirmed reports whether the attachment is to go, and its node may still be writing.
func unconfirmed(at *model.Attachment) bool { return at.Unwanted() && at.Evidence == "" }

func evidence(at *model.Attachment, node *model.Node, absence *model.Absence) model.Evidence {
	switch {
	case node.Home.Boot != at.Boot:
		return model.ByReboot
	case absence == nil || !absence.Down || absence.Spared:
		return ""
	case absence.Fenced:
		return model.ByOperator
	case at.Lease && absence.LeaseOver:
		return model.ByLease
	default:
		return ""
	}
}

// detachFences reports whether a detach may be made now, and would cut the node off.
func detachFences(s model.State, at *model.Attachment) bool {
	absence := s.Absence(at.Node)
	return absence != nil && absence.Down && !absence.Spared && at.NeedsAttach && s.Fences(at.Handle.Plugin)
}

// end frees the storage, and records on what evidence. A node that has not confirmed the
// unmount is left a record to clean up by.
func end(draft *model.Draft, at *model.Attachment) {
	if at.Evidence != "" {
		for range draft.HandleVolumes(at.Handle) {
			guard := *draft.Guard(at.Handle)
			guard.Handover = model.Handover{From: at.Node, Evidence: at.Evidence}
			draft.Put(&guard)
			break
		}
	}
	next := *at
	next.Phase, next.Users, next.Former, next.Problem = model.Stale, nil, nil, nil
	if at.Doubtful {
		draft.Put(&model.Doubt{Attachment: next})
	}
	if at.Forced {
		draft.Put(&next)
	} else {
		draft.Delete(at)
	}
}

// unfenced says which evidence would free storage that a down node has not released, or
// returns nil if the node is not down or the evidence is on its way.
func unfenced(s model.State, at *model.Attachment) *problem.Problem {
	absence, name := s.Absence(at.Node), s.NodeName(at.Node)
	switch {
	case absence == nil || !absence.Down || absence.Fenced || !unconfirmed(at) || detachFences(s, at):
		return nil
	case absence.Spared && (at.Lease || at.NeedsAttach && s.Fences(at.Handle.Plugin)):
		return model.Sparing(name)
	case at.Lease:
		return problem.New(problem.Unfenced, "node %s is down, and may write until its lease runs out", name).
			Fix("The volume moves by itself then; `berth node fence %s` does not wait, if the machine is off.", name)
	}
	ways := []string{"It moves once the node returns, or you turn the machine off and run `berth node fence " + name + "`."}
	if at.NeedsAttach {
		ways = append(ways, "If this plugin's detach cuts a machine's access, set `fencing = \"detach\"` in its csi_plugin block.")
	}
	if at.Capability.Attachment == model.FileSystem {
		ways = append(ways, "A volume with `failover = \"lease\"` would move by itself.")
	}
	return problem.New(problem.Unfenced, "node %s is down, and nothing shows that it has stopped using the volume", name).
		Fix("%s", strings.Join(ways, " "))
}
