package presence

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
)

const outdated = "the restored state is older than what its node holds"

// reconcile winds up whatever a restored state says of the node that the node does not
// confirm. The scheduler then starts it afresh.
func reconcile(draft *model.Draft, a Arrival) (more bool) {
	id := a.Node.ID
	if slices.Contains(draft.Recovery().Reported, id) {
		return false
	}
	for alloc := range draft.NodeAllocs(id) {
		if draft.Full() {
			return true
		}
		if !slices.Contains(a.Allocs, alloc.ID) {
			stop(draft, alloc)
		}
	}
	for at := range draft.NodeAttachments(id) {
		if draft.Full() {
			return true
		}
		i := slices.IndexFunc(a.Mounted, func(m model.Mounted) bool { return m.Handle == at.Handle })
		switch {
		case i < 0 && (at.Phase == model.Attaching || at.Phase == model.Attached):
			more = withdraw(draft, at, at.ID, a.Node.Home.Boot) || more
		case i >= 0 && !confirms(a.Mounted[i], at):
			more = withdraw(draft, at, a.Mounted[i].Attachment, a.Node.Home.Boot) || more
		}
	}
	return more
}

// confirms reports whether the record accounts for all that is mounted.
func confirms(mounted model.Mounted, at *model.Attachment) bool {
	if mounted.Attachment != at.ID {
		return false
	}
	return at.Stray && at.Unwanted() || (at.Phase == model.Attached || at.Unwanted()) &&
		!slices.ContainsFunc(mounted.Allocs, func(id model.AllocID) bool { return !at.Serves(id) })
}

// withdraw stops the attachment's users, and has the node undo it under the ID that the
// node knows it by.
func withdraw(draft *model.Draft, at *model.Attachment, id model.AttachmentID, boot string) (more bool) {
	for _, user := range at.Users {
		if draft.Full() {
			return true
		}
		stop(draft, draft.Alloc(user))
	}
	next := *at
	next.ID, next.Phase, next.Boot, next.Stray = id, model.Releasing, boot, true
	next.Forced, next.Evidence, next.Problem = false, "", nil
	draft.Put(&next)
	return false
}

func stop(draft *model.Draft, a *model.Alloc) {
	if draft.Live(a) {
		stopped := *a
		stopped.Stop, stopped.StopReason, stopped.Held = true, outdated, nil
		draft.Put(&stopped)
	}
}

func noteReported(draft *model.Draft, id model.NodeID) {
	if was := draft.Recovery(); was != nil && !slices.Contains(was.Reported, id) {
		draft.Put(&model.Recovery{Reported: append(slices.Clone(was.Reported), id)})
	}
}

// endRecovery lets work go on once every node has reported. Storage that turned up on one
// node may have been taken from another that does not know it yet, so both start afresh.
func endRecovery(draft *model.Draft) {
	recovery := draft.Recovery()
	if recovery == nil {
		return
	}
	for range draft.Unreported() {
		return
	}
	for stray := range draft.Attachments() {
		if !stray.Stray {
			continue
		}
		for at := range draft.HandleAttachments(stray.Handle) {
			if at.Phase != model.Attached || at.Capability.Access == model.MultiNodeMultiWriter || at.Capability.Access == model.MultiNodeReader {
				continue
			}
			n := draft.Node(at.Node)
			draft.DependOn(n)
			if draft.Full() || withdraw(draft, at, at.ID, n.Home.Boot) {
				return
			}
		}
	}
	draft.Delete(recovery)
}
