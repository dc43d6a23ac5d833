package presence

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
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
		switch held, status := slices.Contains(a.Allocs, alloc.ID), *draft.Status(alloc.ID); {
		case !held && status.Phase.Final() && !status.Released:
			// A node forgets only what it has released. Told of it again, it would run it anew.
			status.Released = true
			draft.Put(&status)
		case !held || usesUnknown(draft.State, a, alloc.ID):
			stop(draft, alloc, outdated)
		}
	}
	for at := range draft.NodeAttachments(id) {
		if draft.Full() {
			return true
		}
		i := slices.IndexFunc(a.Mounted, func(m model.Mounted) bool { return m.Handle == at.Handle })
		switch {
		case i < 0 && (at.Phase == model.Attaching || at.Phase == model.Attached):
			more = withdraw(draft, at, at.ID, a.Node.Home.Boot, outdated) || more
		case i >= 0 && !confirms(a.Mounted[i], at):
			more = withdraw(draft, at, a.Mounted[i].Attachment, a.Node.Home.Boot, outdated) || more
		}
	}
	return more
}

// usesUnknown reports whether the allocation has a mount that the state does not account
// for. That mount cannot be undone beneath it.
func usesUnknown(s model.State, a Arrival, id model.AllocID) bool {
	return slices.ContainsFunc(a.Mounted, func(m model.Mounted) bool {
		at := s.Attachment(m.Handle, a.Node.ID)
		return slices.Contains(m.Allocs, id) && (at == nil || !confirms(m, at))
	})
}

// confirms reports whether the record accounts for all that is mounted.
func confirms(mounted model.Mounted, at *model.Attachment) bool {
	if mounted.Attachment != at.ID || mounted.Unwanted && !at.Unwanted() {
		return false
	}
	return at.Stray && at.Unwanted() || (at.Phase == model.Attached || at.Unwanted()) &&
		!slices.ContainsFunc(mounted.Allocs, func(id model.AllocID) bool { return !at.Serves(id) })
}

// withdraw stops the attachment's users, and has the node undo it under the ID that the
// node knows it by.
func withdraw(draft *model.Draft, at *model.Attachment, id model.AttachmentID, boot, reason string) (more bool) {
	for _, user := range at.Users {
		if draft.Full() {
			return true
		}
		stop(draft, draft.Alloc(user), reason)
	}
	next := *at
	next.ID, next.Phase, next.Boot, next.Stray = id, model.Releasing, boot, true
	next.Forced, next.Evidence, next.Problem = false, "", nil
	draft.Put(&next)
	return false
}

func stop(draft *model.Draft, a *model.Alloc, reason string) {
	if draft.Live(a) {
		stopped := *a
		stopped.Stop, stopped.StopReason, stopped.Held = true, reason, nil
		draft.Put(&stopped)
	}
}

func noteReported(draft *model.Draft, id model.NodeID) {
	if was := draft.Recovery(); was != nil && !slices.Contains(was.Reported, id) {
		draft.Put(&model.Recovery{Reported: append(slices.Clone(was.Reported), id), Fenced: was.Fenced})
	}
}

// endRecovery lets work go on once every node has reported. Storage that turned up on one
// node may have been taken from another that does not know it yet, so both start afresh.
// That goes for shared uses too, since nothing is known of how the first one has it.
func endRecovery(draft *model.Draft, now time.Time) {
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
			if at.Phase != model.Attached {
				continue
			}
			n := draft.Node(at.Node)
			draft.DependOn(n)
			if draft.Full() || withdraw(draft, at, at.ID, n.Home.Boot, outdated) {
				return
			}
		}
	}
	if more := dropDeletes(draft, now); !more {
		draft.Delete(recovery)
	}
}

// dropDeletes gives up the deletes that the snapshot had under way. Each may have failed
// or been called off since, and its storage been put to use again (G7).
func dropDeletes(draft *model.Draft, now time.Time) (more bool) {
	why := problem.New(problem.Recovering, "its delete dates from before the state was restored, and may or may not have happened").
		Fix("Delete it again if it should go.")
	for v := range draft.BusyVolumes() {
		if draft.Full() {
			return true
		}
		if v.Deleting() {
			kept := *v
			kept.Work, kept.Failure = nil, &model.VolumeFailure{Work: v.Work.ID, At: now, Problem: *why.At(v.Key.ID, "", string(model.StepDelete))}
			draft.Put(&kept)
		}
	}
	for snap := range draft.BusySnapshots() {
		if draft.Full() {
			return true
		}
		if snap.Ready && snap.Removal != nil && snap.Removal.ByUser {
			kept := *snap
			kept.Removal, kept.Effort = nil, model.Effort{Problem: why.At(snap.Members[0].Volume, "", string(model.StepDeleteSnapshot))}
			draft.Put(&kept)
		}
	}
	return false
}
