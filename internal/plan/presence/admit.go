package presence

import (
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Arrival is an agent that asks for a link, with all that it holds.
type Arrival struct {
	Node    *model.Node
	Allocs  []model.AllocID
	Mounted []model.Mounted
	// Rival is set while another link of the node is alive.
	Rival bool
	// InProcess is set for the node in the leader's own process.
	InProcess bool
	At        time.Time
}

// Admit records that the node is present, or says why it may not be. While there is more
// than the draft holds, the node is not admitted yet, and the caller must ask again.
func Admit(draft *model.Draft, a Arrival) (more bool, _ *problem.Problem) {
	id := a.Node.ID
	if why := impostor(draft.State, a); why != nil {
		return false, why
	}
	if draft.Recovery() != nil {
		if more := reconcile(draft, a); more {
			return true, nil
		}
	}
	if more := leaveMachine(draft, a.Node, a.At); more {
		return true, nil
	}
	if draft.Node(id) == nil {
		draft.Put(a.Node) // Its mounts may take several drafts, and each attachment needs its node.
	}
	if draft.Order(id).ModifyIndex == 0 {
		takeOrder(draft, id) // Only a stored order can show, by going, that its node is forgotten.
	}
	for _, mounted := range a.Mounted {
		if draft.Full() {
			return true, nil
		}
		// A stale record of another attachment is older than the mount, and owes it no detach.
		if at := draft.Attachment(mounted.Handle, id); at == nil || at.Phase == model.Stale && at.ID != mounted.Attachment {
			adopt(draft, a.Node, mounted)
		}
	}
	draft.Put(a.Node)
	draft.Delete(&model.Absence{Node: id})
	noteReported(draft, id)
	return false, nil
}

// impostor says why the agent cannot be the one that the servers know. A copy of a data
// directory would report the original's tasks as gone, and its boot ID as new (G2).
func impostor(s model.State, a Arrival) *problem.Problem {
	known, absence := s.Node(a.Node.ID), s.Absence(a.Node.ID)
	if known == nil {
		return nil
	}
	was, is := known.Home, a.Node.Home
	var how string
	switch {
	case was == is && absence != nil && absence.Left:
		return problem.New(problem.Unavailable, "this agent has left")
	case was.Machine != is.Machine:
		how = "on another machine"
	case was.Boot == is.Boot && was.Dir != is.Dir:
		how = "in another directory of this machine"
	case is.Start < was.Start || is.Start == was.Start && was != is:
		how = "with a newer journal"
	case was.Boot != is.Boot && a.Rival:
		return problem.New(problem.Unavailable, "node %s is still connected from another boot", known.Name)
	default:
		return nil
	}
	fenced, alone := absence != nil && absence.Fenced, a.InProcess && was.Boot != is.Boot && sole(s, known.ID)
	if a.Rival || holds(s, known.ID) && !fenced && !alone {
		return problem.New(problem.NodeCloned, "the data directory is a copy: node %s (%s) was last seen %s", known.Name, known.ID, how)
	}
	return nil
}

// leaveMachine has what is attached to the node's old machine detached, if it now has another.
func leaveMachine(draft *model.Draft, n *model.Node, now time.Time) (more bool) {
	if known := draft.Node(n.ID); known == nil || known.Home.Machine == n.Home.Machine {
		return false
	}
	if draft.Absence(n.ID) == nil {
		// What the node holds is certain only once this is stored.
		markAbsent(draft, &model.Absence{Node: n.ID, Since: now})
		return true
	}
	for at := range draft.NodeAttachments(n.ID) {
		if at.NeedsAttach && (at.Phase == model.Attaching || at.Phase == model.Attached) &&
			(draft.Full() || withdraw(draft, at, at.ID, n.Home.Boot, "its node moved to another machine")) {
			return true
		}
	}
	return false
}

func holds(s model.State, id model.NodeID) bool {
	for range s.NodeAttachments(id) {
		return true
	}
	for a := range s.NodeAllocs(id) {
		if !s.Status(a.ID).Released {
			return true
		}
	}
	return false
}

// sole reports whether the node is the whole cluster, which may move to another machine with its server.
func sole(s model.State, id model.NodeID) bool {
	for n := range s.Nodes() {
		if n.ID != id {
			return false
		}
	}
	return true
}

// adopt records a mount that the servers do not know, so that it is undone in the right
// order and the storage goes to nobody else before that.
func adopt(draft *model.Draft, n *model.Node, mounted model.Mounted) {
	stray := &model.Attachment{
		ID: mounted.Attachment, Handle: mounted.Handle, Node: n.ID, Volume: mounted.Volume,
		CSINode: mounted.CSINode, NeedsAttach: mounted.NeedsAttach && mounted.CSINode != "",
		Phase: model.Releasing, Boot: n.Home.Boot, Stray: true,
	}
	for at := range draft.HandleAttachments(mounted.Handle) {
		// The plugin's ID may be another node's by now, which a detach would cut off.
		if at.CSINode == stray.CSINode && at.NeedsAttach && at.Phase != model.Stale {
			stray.NeedsAttach = false
		}
	}
	for v := range draft.HandleVolumes(mounted.Handle) {
		stray.Volume, stray.Topologies = v.Key, v.Storage.Topologies
		draft.TakeGuard(mounted.Handle)
	}
	draft.Put(stray)
	takeOrder(draft, n.ID)
}
