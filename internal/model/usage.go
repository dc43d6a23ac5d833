package model

import (
	"iter"
	"slices"
)

// Live reports whether the allocation runs or is going to.
func (s State) Live(a *Alloc) bool { return !a.Stop && !s.Status(a.ID).Phase.Final() }

// Over reports whether the servers no longer wait for the node's word on the allocation.
// For one that is lost, that proves nothing: its attachments hold its volumes.
func (s State) Over(a *Alloc) bool { return a.Lost || s.Status(a.ID).Released }

// AllocGroup returns the group that the allocation runs.
func (s State) AllocGroup(a *Alloc) *Group { return s.Spec(a.Job, a.JobVersion).Group(a.Group) }

// Claims lists every claim on the storage, with its allocation, finished or not.
func (s State) Claims(h Handle) iter.Seq2[*Alloc, Claim] {
	return func(yield func(*Alloc, Claim) bool) {
		for a := range list[*Alloc](s, "handle-allocs/"+h.path()) {
			for _, claim := range a.Claims {
				if claim.Handle == h && !yield(a, claim) {
					return
				}
			}
		}
	}
}

// Holds reports whether the allocation's claim keeps the storage from being
// deleted: from placement until the attachment that served it is gone or has
// passed to others.
func (s State) Holds(a *Alloc, h Handle) bool {
	if !s.Over(a) {
		return true
	}
	at := s.Attachment(h, a.Node)
	return at != nil && (at.Serves(a.ID) || slices.Contains(at.Former, a.ID))
}

// Holders lists the claims for which [State.Holds] is true.
func (s State) Holders(h Handle) iter.Seq2[*Alloc, Claim] {
	return func(yield func(*Alloc, Claim) bool) {
		for a, claim := range s.Claims(h) {
			if s.Holds(a, h) && !yield(a, claim) {
				return
			}
		}
	}
}

// Settled reports whether the allocation has ended and holds nothing any more.
func (s State) Settled(a *Alloc) bool {
	return s.Over(a) && !slices.ContainsFunc(a.Claims, func(c Claim) bool { return s.Holds(a, c.Handle) })
}

// Occupied reports whether the storage may be attached or mounted somewhere.
func (s State) Occupied(h Handle) bool {
	for at := range s.HandleAttachments(h) {
		if at.Phase != Stale {
			return true
		}
	}
	return false
}

// Deleting returns the volume through which the storage is being deleted, or nil.
func (s State) Deleting(h Handle) *Volume {
	for v := range s.HandleVolumes(h) {
		if v.Deleting() {
			return v
		}
	}
	return nil
}

// NodeName is the node's name, or its ID when it is unknown.
func (s State) NodeName(id NodeID) string {
	if n := s.Node(id); n != nil {
		return n.Name
	}
	return string(id)
}

// Attached reports whether any storage of the plugin has an attachment. Every node with the plugin
// asks, so a reader is concerned only when the answer changes, and not with each attachment.
func (s State) Attached(id PluginID) bool {
	s.reads.note(anyAttached(id))
	for range list[*Attachment](State{tree: s.tree}, "attachment/"+join(string(id))) {
		return true
	}
	return false
}

// anyAttached stands for the answer of [State.Attached] among the keys that are read and touched.
func anyAttached(id PluginID) string { return "any-attached/" + join(string(id)) }
