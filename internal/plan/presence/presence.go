// Package presence decides what follows when a node falls silent, leaves or returns.
// Every transition of a [model.Absence] and a [model.Recovery] is in this package. It
// does no I/O.
package presence

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// DefaultPeriod is how long a node may be silent before it is down.
const DefaultPeriod = 15 * time.Second

// remembered is how long a node without a record stays heard. One is heard before its record is stored.
const remembered = time.Hour

// Contact is what one leader has heard, by its own clock. No stored time is ever compared
// with it, so the servers' clocks need not agree.
type Contact struct {
	Period time.Duration
	// Since is when the leader began to listen. Every node counts as heard then.
	Since time.Time
	Heard map[model.NodeID]time.Time
	// crowded is when more than half of the nodes were last seen silent.
	crowded time.Time
}

// NewContact returns the knowledge of a leader that has just taken office.
func NewContact(period time.Duration, now time.Time) *Contact {
	return &Contact{Period: period, Since: now, Heard: map[model.NodeID]time.Time{}}
}

// Silence is how long the node has not been heard.
func (c *Contact) Silence(id model.NodeID, now time.Time) time.Duration {
	if heard := c.Heard[id]; heard.After(c.Since) {
		return now.Sub(heard)
	}
	return now.Sub(c.Since)
}

// Plan puts into the draft what follows from the nodes' silence, and says when more
// will. The contact must have been read after the draft's state.
func Plan(draft *model.Draft, c *Contact, now time.Time) (wake time.Time) {
	maps.DeleteFunc(c.Heard, func(id model.NodeID, heard time.Time) bool {
		return now.Sub(heard) > remembered && draft.Node(id) == nil
	})
	if c.mostAreSilent(draft.State, now) {
		c.crowded = now
	}
	// passed reports whether no time is left, and otherwise wakes the caller when so.
	passed := func(left time.Duration) bool {
		if left > 0 {
			wake = model.Earliest(wake, now.Add(left))
		}
		return left <= 0
	}
	// After a crowd's silence, those that are slow to return get a full period.
	spare := !c.crowded.IsZero() && !passed(c.Period-now.Sub(c.crowded))
	listened := passed(c.Period - now.Sub(c.Since))
	for n := range draft.Nodes() {
		if draft.Full() {
			return now
		}
		silence, was := c.Silence(n.ID, now), draft.Absence(n.ID)
		if was == nil {
			if passed(c.Period - silence) {
				markAbsent(draft, &model.Absence{Node: n.ID, Since: now.Add(-silence), Down: true, Spared: spare})
			}
			continue
		}
		period, lease := c.Period, model.LeaseTime
		if was.Left {
			period, lease = max(period, model.LeaveGrace), model.LeaveGrace
		}
		next := *was
		next.Down = was.Down || passed(period-silence)
		next.Spared = next.Down && !was.Fenced && (spare || was.Spared && !listened)
		// The record stood before the silence was read, and no lease is given while it stands.
		next.LeaseOver = was.LeaseOver || passed(lease+model.LeaseMargin-silence)
		if next != *was {
			draft.Put(&next)
		} else if was.Purge && draft.Recovery() == nil {
			forget(draft, n)
		}
	}
	if listened {
		endRecovery(draft, now)
	}
	return wake
}

// markAbsent closes the node to new allocations and attachments, even to those that were
// decided while it was present and are still on their way. Whoever sees the absence has
// therefore seen all that the node holds.
func markAbsent(draft *model.Draft, absence *model.Absence) {
	draft.Put(absence)
	takeOrder(draft, absence.Node)
}

// takeOrder writes the node's order unchanged, which defeats every transaction under way that
// would give the node a record, or forget it. Those depend on the order and not on the absence,
// which may have come and gone, nor on the node, which its reports rewrite.
func takeOrder(draft *model.Draft, id model.NodeID) { draft.Put(new(*draft.Order(id))) }

// mostAreSilent also counts the nodes that are only on their way to being down, since a
// crowd does not fall silent in one instant. Those known to be off, or drained and gone,
// count for nothing.
func (c *Contact) mostAreSilent(s model.State, now time.Time) bool {
	var all, silent int
	for n := range s.Nodes() {
		absence := s.Absence(n.ID)
		if absence != nil && (absence.Fenced || s.Order(n.ID).Ineligible && !holds(s, n.ID)) {
			continue
		}
		all++
		if absence != nil && absence.Down || c.Silence(n.ID, now) > c.Period/2 {
			silent++
		}
	}
	return 2*silent > all
}

// forget removes a purged node once nothing depends on it.
func forget(draft *model.Draft, n *model.Node) {
	for range draft.NodeAttachments(n.ID) {
		return
	}
	for a := range draft.NodeAllocs(n.ID) {
		if !draft.Settled(a) {
			return
		}
	}
	draft.Delete(n)
	draft.Delete(draft.Order(n.ID))
	if !draft.Absence(n.ID).Welcome {
		draft.Delete(&model.Identity{Node: n.ID})
	}
	draft.Delete(draft.Absence(n.ID))
}

// Leave records that the node's agent is stopping cleanly.
func Leave(draft *model.Draft, id model.NodeID, now time.Time) *problem.Problem {
	if absence := draft.Absence(id); absence != nil && absence.Down {
		return problem.New(problem.Unavailable, "the node has been called down")
	}
	markAbsent(draft, &model.Absence{Node: id, Since: now, Left: true})
	return nil
}

// Fence records an operator's word that the node's machine is off.
func Fence(draft *model.Draft, n *model.Node, now time.Time) {
	next := model.Absence{Node: n.ID, Since: now}
	if was := draft.Absence(n.ID); was != nil {
		next = *was
	}
	next.Down, next.Fenced, next.Spared = true, true, false
	markAbsent(draft, &next)
	// The word is about the agent that was last seen, and not one that arrives meanwhile.
	draft.DependOn(n)
	if was := draft.Recovery(); was != nil && !slices.Contains(was.Fenced, n.ID) {
		draft.Put(&model.Recovery{Reported: was.Reported, Fenced: append(slices.Clone(was.Fenced), n.ID)})
	}
}

// Purge has a down node forgotten, as soon as its volumes are free.
func Purge(draft *model.Draft, n *model.Node) *problem.Problem {
	was := draft.Absence(n.ID)
	if was == nil || !was.Down {
		return problem.New(problem.Conflict, "node %s is not down", n.Name).
			Fix("Drain it, turn its machine off, and run `berth node fence %s`.", n.Name)
	}
	for at := range draft.NodeAttachments(n.ID) {
		if at.Phase != model.Stale && !was.Fenced {
			return problem.New(problem.Unfenced, "node %s may still be using volume %q", n.Name, at.Volume.ID).
				Fix("If its machine is off, run `berth node fence %s` first.", n.Name)
		}
	}
	next := *was
	next.Purge, next.Welcome = true, false
	draft.Put(&next)
	return nil
}

// Collect is [Purge] for a node that no operator has sent away.
func Collect(draft *model.Draft, n *model.Node) {
	if Purge(draft, n) == nil {
		next := *draft.Absence(n.ID)
		next.Welcome = true
		draft.Put(&next)
	}
}
