package model

import (
	"iter"
	"time"
)

// NodeOrder is what an operator wants of a node. The API writes it, and the scheduler
// takes the drain away once that is done.
type NodeOrder struct {
	Revision
	Node NodeID
	// Ineligible nodes take no new allocations. A drain makes a node so, and leaves it so.
	Ineligible bool   `json:",omitempty"`
	Drain      *Drain `json:",omitempty"`
}

// Drain empties a node: services at once or as their [MigratePolicy] allows, batch jobs when
// they finish, then system jobs, and each plugin when no volume needs it any more.
type Drain struct {
	Started time.Time
	// Deadline is when batch and system jobs stop waiting for their turn. Zero is never.
	// It does not shorten a plugin's stay.
	Deadline   time.Time `json:",omitzero"`
	KeepSystem bool      `json:",omitempty"`
}

// Path implements [Record].
func (o *NodeOrder) Path() string { return "order/" + string(o.Node) }

func (o *NodeOrder) indexes() []string {
	if o.Drain == nil {
		return nil
	}
	return []string{"drains"}
}

// Drains lists the orders that have a drain.
func (s State) Drains() iter.Seq[*NodeOrder] { return list[*NodeOrder](s, "drains") }

// Order returns the operator's order for a node. It is never nil.
func (s State) Order(id NodeID) *NodeOrder {
	none := NodeOrder{Node: id}
	return orElse(get[*NodeOrder](s, none.Path()), none)
}
