package model

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/problem"
)

const (
	// LeaseTime is how long a node may write to a volume with a lease after it last
	// heard from the leader. It is no setting, so that no two servers can disagree on it.
	LeaseTime = 15 * time.Second
	// LeaseMargin covers clock drift, and the time that it takes to stop a writer.
	LeaseMargin = 5 * time.Second
	// LeaveGrace is how long a node whose agent stopped cleanly is left alone.
	LeaveGrace = 5 * time.Minute
)

// Home tells the agents that claim one node's ID apart.
type Home struct {
	// Machine outlasts a reboot, and Boot does not.
	Machine, Boot string
	// Dir identifies the data directory within one boot. A copy has another.
	Dir string
	// Start counts the agents that have opened the journal.
	Start uint64
}

// Mounted is an attachment that a node has mounted, or may yet by its last assignment.
type Mounted struct {
	Attachment  AttachmentID
	Handle      Handle
	Volume      VolumeKey
	CSINode     string    `json:",omitempty"`
	NeedsAttach bool      `json:",omitempty"`
	Allocs      []AllocID `json:",omitempty"`
	// Unwanted is set if the node was told to undo it. It will say only once that it has.
	Unwanted bool `json:",omitempty"`
}

// Absence exists from when a node leaves, is called down or is fenced until it has a
// link again. Heartbeats are never stored; only what follows from them is.
type Absence struct {
	Revision
	Node  NodeID
	Since time.Time
	// Left is set if the agent stopped cleanly, which gives it [LeaveGrace].
	Left bool `json:",omitempty"`
	Down bool `json:",omitempty"`
	// Spared keeps a down node's volumes where they are while most nodes are silent,
	// since the fault is then more likely the network's or the servers' own.
	Spared bool `json:",omitempty"`
	// LeaseOver is set once the node's lease and the margin have run out.
	LeaseOver bool `json:",omitempty"`
	// Fenced is an operator's word that the machine is off.
	Fenced bool `json:",omitempty"`
	// Purge asks that the node be forgotten.
	Purge bool `json:",omitempty"`
	// Welcome keeps a purged node's [Identity], so that it may return without the join token.
	Welcome bool `json:",omitempty"`
}

// Path implements [Record].
func (a *Absence) Path() string { return "absence/" + string(a.Node) }

// Absence returns the node's absence, or nil if it is present.
func (s State) Absence(id NodeID) *Absence { return get[*Absence](s, (&Absence{Node: id}).Path()) }

// Absences lists the absent nodes.
func (s State) Absences() iter.Seq[*Absence] { return list[*Absence](s, "absence") }

// Down reports whether the node has been called down.
func (s State) Down(id NodeID) bool {
	absence := s.Absence(id)
	return absence != nil && absence.Down
}

// CleaningUp reports whether the node has yet to stop or unmount something that was taken from it.
func (s State) CleaningUp(id NodeID) bool {
	for at := range s.NodeAttachments(id) {
		if at.Forced || at.Stray {
			return true
		}
	}
	for a := range s.NodeAllocs(id) {
		if a.Lost && !s.Status(a.ID).Released {
			return true
		}
	}
	return false
}

// Recovery exists from a restore until every node has said what it really holds.
// Meanwhile the state may be older than the world, so nothing is decided from it.
type Recovery struct {
	Revision
	Reported []NodeID `json:",omitempty"`
	// Fenced are the nodes that an operator has called off since the restore. An earlier
	// word does not count, since its node may have returned after the snapshot.
	Fenced []NodeID `json:",omitempty"`
}

// Path implements [Record].
func (*Recovery) Path() string { return "recovery/current" }

// Recovery returns the recovery under way, or nil.
func (s State) Recovery() *Recovery { return get[*Recovery](s, (&Recovery{}).Path()) }

// Recovering says which nodes a restored cluster still waits for, or returns nil.
func (s State) Recovering() *problem.Problem {
	if s.Recovery() == nil {
		return nil
	}
	var names []string
	for n := range s.Unreported() {
		names = append(names, n.Name)
	}
	if len(names) == 0 {
		return problem.New(problem.Recovering, "the state was restored, and nodes that it does not know get a moment to report").Fix("That ends by itself.")
	}
	return problem.New(problem.Recovering, "the state was restored, and nothing changes until these nodes have reported: %s", some(names))
}

// Unreported lists the nodes that a recovery waits for.
func (s State) Unreported() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		recovery := s.Recovery()
		for n := range s.Nodes() {
			if recovery != nil && !slices.Contains(recovery.Reported, n.ID) && !slices.Contains(recovery.Fenced, n.ID) && !yield(n) {
				return
			}
		}
	}
}

// some names the first few of a list.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
