// Package attach decides which storage is attached to which node, and which
// allocations may use it there. Every transition of a [model.Attachment] is in this
// package. It does no I/O.
package attach

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// Planner remembers what it has settled, from one transaction to the next. The zero value has settled nothing.
type Planner struct {
	attachments model.Agenda[*model.Attachment]
	allocs      model.Agenda[*model.Alloc]
}

// Notice must be told of every change of the state between two plans.
func (p *Planner) Notice(t model.Touch) {
	p.attachments.Notice(t)
	p.allocs.Notice(t)
}

// Plan puts into the draft the changes that bring attachments in line with the
// allocations' claims.
func (p *Planner) Plan(draft *model.Draft, newID func() string) {
	if draft.Recovery() != nil {
		*p = Planner{}
		return
	}
	var timeless time.Time
	p.attachments.Work(draft, draft.Attachments(), timeless, func(at *model.Attachment) time.Time {
		settleGrowth(draft, at)
		advance(draft, at)
		return timeless
	})
	p.allocs.Work(draft, draft.Allocs(), timeless, func(a *model.Alloc) time.Time {
		for _, claim := range a.Claims {
			if !draft.Full() && draft.Live(a) && draft.Absence(a.Node) == nil {
				grant(draft, a, claim, newID)
			}
		}
		return timeless
	})
}

// advance drops the users that can no longer write, and starts the way down once nobody
// wants the attachment. A lost user stays until there is evidence, but no longer wants it.
func advance(draft *model.Draft, at *model.Attachment) {
	if settle(draft, at) {
		return
	}
	lost := func(id model.AllocID) bool { a := draft.Alloc(id); return a != nil && a.Lost }
	next := *at
	next.Users = slices.DeleteFunc(slices.Clone(at.Users), func(id model.AllocID) bool {
		return draft.Status(id).Released || at.Phase == model.Attaching && lost(id)
	})
	if len(next.Users) == 0 && len(at.Users) > 0 {
		next.Former = at.Users
	}
	if !slices.ContainsFunc(next.Users, func(id model.AllocID) bool { return !lost(id) }) && !awaited(draft.State, at) {
		switch at.Phase {
		case model.Attaching:
			next.Phase, next.Problem = model.Detaching, nil
		case model.Attached:
			node := draft.Node(at.Node)
			next.Phase, next.Boot = model.Releasing, node.Home.Boot
			draft.DependOn(node)
		case model.Releasing, model.Detaching, model.Stale:
		}
	}
	refresh(draft.State, &next)
	if len(next.Users) != len(at.Users) || next.Phase != at.Phase || next.Generation != at.Generation || !maps.Equal(next.Secrets, at.Secrets) {
		draft.Put(&next)
	}
	fence(draft, &next)
}

// refresh gives the attachment its volume's present secrets. If those are gone it keeps the last, so
// that nothing holds up an undo (G6).
func refresh(s model.State, at *model.Attachment) {
	if v := s.Volume(at.Volume); v != nil && v.Handle() == at.Handle {
		if present, why := s.Credentials(v.Key.Namespace, &v.Spec); why == nil {
			at.Secrets, at.Generation = present.Secrets, v.Generation+present.Index
		}
	}
}

// settle ends what an operator has given up on: a detach that has no healthy controller
// to ask, and a clean-up that has no node to do it.
func settle(draft *model.Draft, at *model.Attachment) (settled bool) {
	absence := draft.Absence(at.Node)
	switch {
	case at.Phase == model.Stale && absence != nil && absence.Down && (at.Abandon || absence.Purge):
		draft.Delete(at)
		draft.DependOn(absence)
	case at.Phase == model.Stale && draft.Node(at.Node) == nil:
		draft.Delete(at)
		draft.DependOn(&model.Node{ID: at.Node})
	case at.Phase == model.Detaching && at.Abandon && !unconfirmed(at) && !hasController(draft.State, at):
		end(draft, at)
	default:
		return false
	}
	return true
}

func hasController(s model.State, at *model.Attachment) bool {
	_, _, why := s.ControllerFor(at.Errand())
	return why == nil
}

// awaited reports whether a live allocation could use the attachment as it is.
func awaited(s model.State, at *model.Attachment) bool {
	for a, claim := range s.Claims(at.Handle) {
		if a.Node == at.Node && s.Live(a) && claim.Capability.Equal(at.Capability) {
			return true
		}
	}
	return false
}

// grant makes the allocation a user, of a new attachment if need be.
func grant(draft *model.Draft, a *model.Alloc, claim model.Claim, newID func() string) {
	at := draft.Attachment(claim.Handle, a.Node)
	if at != nil && at.Serves(a.ID) || obstacle(draft.State, a, claim) != nil {
		return
	}
	if at == nil {
		fresh, why := describe(draft.State, a.Node, claim)
		if why != nil {
			return
		}
		fresh.ID = model.AttachmentID(newID())
		at = fresh
		// The order is rewritten when the node becomes absent, after which it may have another machine.
		draft.DependOn(draft.Order(a.Node))
	}
	next := *at
	next.Users, next.Former, next.Abandon = append(slices.Clone(at.Users), a.ID), nil, false
	draft.Put(&next)
	draft.TakeGuard(claim.Handle)
	// An allocation that its node has released by now must not become a user. Nor must
	// one that is purged, whose status is absent just as it was before the node spoke.
	draft.DependOn(draft.Status(a.ID))
	draft.DependOn(a)
}

// Calls starts the controller calls that the stored attachments are owed, and says
// when a retry falls due. Taking the stored state, not a draft, is what makes intent
// durable before each call (G6).
func Calls(s model.State, calls model.Calls, now time.Time) (started []model.Call, wake time.Time) {
	if s.Recovery() != nil {
		return nil, wake
	}
	for at := range s.BusyAttachments() {
		call := model.Call{Step: model.StepDetach}
		if at.Phase == model.Attaching {
			call.Step = model.StepAttach
		}
		if calls.Running[at.Handle] || call.Step == model.StepAttach && at.Trial && at.Problem != nil {
			continue
		}
		errand := at.Errand()
		errand.Linked = calls.Linked
		node, controller, why := s.ControllerFor(errand)
		if why != nil || call.Step == model.StepAttach && s.Down(at.Node) || unconfirmed(at) && !detachFences(s, at) {
			continue
		}
		at = new(*at)
		refresh(s, at)
		call.Attachment, call.Node = at, node.ID
		call.Request = fmt.Sprint(call.Step, at.ID, at.Generation, at.Abandon, at.Evidence, controller.Epoch())
		ok, retry := calls.Start(call, now)
		if ok {
			started = append(started, call)
		}
		wake = model.Earliest(wake, retry)
	}
	return started, wake
}

// Resume marks the attachments for which an earlier leader may have had an attach in
// flight. It reports whether there is more to mark than the draft holds.
func Resume(draft *model.Draft) (more bool) {
	for at := range draft.BusyAttachments() {
		if draft.Full() {
			return true
		}
		if !at.Doubtful && (at.Phase == model.Attaching || at.Phase == model.Detaching && at.Evidence == "" && !at.Forced) {
			doubted := *at
			doubted.Doubtful = true
			draft.Put(&doubted)
		}
	}
	return false
}
