// Package attach decides which storage is attached to which node, and which
// allocations may use it there. Every transition of a [model.Attachment] is in this
// package. It does no I/O.
package attach

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// Plan puts into the draft the changes that bring attachments in line with the
// allocations' claims.
func Plan(draft *model.Draft, newID func() string) {
	for at := range draft.Attachments() {
		if draft.Full() {
			return
		}
		advance(draft, at)
	}
	for a := range draft.Allocs() {
		if len(a.Claims) == 0 || !draft.Live(a) {
			continue
		}
		for _, claim := range a.Claims {
			if draft.Full() {
				return
			}
			grant(draft, a, claim, newID)
		}
	}
}

// advance drops the users that their node has released, and starts the way down
// once nobody wants the attachment. An abandoned one that has no healthy controller to
// ask just goes.
func advance(draft *model.Draft, at *model.Attachment) {
	if at.Abandon && at.Phase == model.Detaching && !hasController(draft.State, at) {
		draft.Delete(at)
		return
	}
	next := *at
	next.Users = slices.DeleteFunc(slices.Clone(at.Users), func(id model.AllocID) bool { return draft.Status(id).Released })
	if len(next.Users) == 0 && len(at.Users) > 0 {
		next.Former = at.Users
	}
	if len(next.Users) == 0 && !awaited(draft.State, at) {
		switch at.Phase {
		case model.Attaching:
			next.Phase, next.Problem = model.Detaching, nil
		case model.Attached:
			next.Phase = model.Releasing
		case model.Releasing, model.Detaching:
		}
	}
	if v := draft.Volume(at.Volume); v != nil && v.Handle() == at.Handle {
		next.Secrets, next.Generation = v.Spec.Secrets, v.Generation
	}
	if len(next.Users) != len(at.Users) || next.Phase != at.Phase || next.Generation != at.Generation {
		draft.Put(&next)
	}
}

func hasController(s model.State, at *model.Attachment) bool {
	_, _, why := s.Controller(at.Handle.Plugin)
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
	for at := range s.Attachments() {
		call := model.Call{Attachment: at}
		switch at.Phase {
		case model.Attaching:
			call.Step = model.StepAttach
		case model.Detaching:
			call.Step = model.StepDetach
		case model.Attached, model.Releasing:
			continue
		}
		node, controller, why := s.Controller(at.Handle.Plugin)
		if why != nil {
			continue
		}
		call.Node = node.ID
		call.Request = fmt.Sprint(call.Step, at.ID, at.Generation, at.Abandon, controller.Epoch())
		ok, retry := calls.Start(call, now)
		if ok {
			started = append(started, call)
		}
		wake = model.Earliest(wake, retry)
	}
	return started, wake
}
