package attach

import (
	"cmp"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Finish records the outcome of an attach or a detach. An outcome that the record
// has moved past is dropped: a late attach is undone by the detach that follows it.
func Finish(draft *model.Draft, call model.Call, reply model.Reply, failure *problem.Problem) {
	at := draft.Attachment(call.Attachment.Handle, call.Attachment.Node)
	if at == nil || at.ID != call.Attachment.ID {
		return
	}
	next := *at
	next.Doubtful = at.Doubtful || call.Step == model.StepAttach && failure != nil &&
		(failure.Code == problem.PluginUnanswered || failure.Code == problem.PluginFailed)
	switch {
	case at.Phase != call.Attachment.Phase:
	case failure == nil && call.Step == model.StepAttach:
		next.Phase, next.PublishContext, next.Problem = model.Attached, reply.PublishContext, nil
	case failure == nil:
		if unconfirmed(at) {
			next.Evidence = model.ByDetach
		}
		end(draft, &next)
		return
	case call.Step == model.StepDetach && call.Attachment.Abandon && !unconfirmed(at) && failure.Code != problem.PluginUnanswered:
		end(draft, &next)
		return
	default:
		next.Problem = failure.At(at.Volume.ID, draft.NodeName(at.Node), string(call.Step))
	}
	if next.Phase != at.Phase || next.Doubtful != at.Doubtful || !problem.Equal(next.Problem, at.Problem) {
		draft.Put(&next)
	}
}

// Hear records what a node says about one of its attachments.
func Hear(draft *model.Draft, node model.NodeID, report model.AttachmentReport) {
	at := draft.Attachment(report.Handle, node)
	if at == nil || at.ID != report.ID {
		return
	}
	keepSample(draft, at, report.Sample)
	next := *at
	switch {
	case at.Phase == model.Attached:
		learn(draft, at, report)
		if next.Grown, next.Problem = max(at.Grown, report.Grown), report.Problem; next.Grown != at.Grown || !problem.Equal(next.Problem, at.Problem) {
			draft.Put(&next)
		}
	case !at.Unwanted():
	case report.Released && at.Phase == model.Stale:
		draft.Delete(at)
	case report.Released:
		next.Phase, next.Forced, next.Evidence, next.Problem = model.Detaching, false, cmp.Or(at.Evidence, model.ByUnmount), nil
		if at.NeedsAttach {
			draft.Put(&next)
		} else {
			end(draft, &next)
		}
	case at.Phase != model.Detaching && !problem.Equal(report.Problem, at.Problem):
		next.Problem = report.Problem
		draft.Put(&next)
	}
}

// learn remembers the first filesystem found on the storage, and notes any other (G1).
func learn(draft *model.Draft, at *model.Attachment, report model.AttachmentReport) {
	known := draft.Guard(at.Handle)
	guard := *known
	guard.Written = guard.Written || report.Written
	switch found := report.Filesystem; {
	case found == nil:
	case guard.Filesystem == "" || guard.Filesystem == *found:
		guard.Filesystem, guard.Found = *found, nil
	default:
		guard.Found = found
	}
	if guard != *known {
		draft.Put(&guard)
		draft.DependOn(at)
	}
}

// Accept takes the filesystem that a node found as the volume's own. It counts as
// new, so its first writer is given it like any new volume (G9).
func Accept(draft *model.Draft, v *model.Volume) *problem.Problem {
	guard := *draft.Guard(v.Handle())
	if guard.Found == nil {
		return problem.New(problem.Conflict, "volume %q has no changed filesystem to accept", v.Key.ID)
	}
	guard.Filesystem, guard.Found, guard.Written = *guard.Found, nil, false
	draft.Put(&guard)
	return nil
}

// Abandon lets the volume's attachment on the node go although the plugin refuses
// an undo, or the node is gone. There must still be evidence that nothing writes (G2, G6).
func Abandon(draft *model.Draft, v *model.Volume, node model.NodeID) *problem.Problem {
	at := draft.Attachment(v.Handle(), node)
	if at == nil {
		return nil
	}
	for a, claim := range draft.Claims(at.Handle) {
		if at.Serves(a.ID) && !a.Lost && !draft.Status(a.ID).Phase.Final() {
			return claim.InUseBy(a, draft.NodeName(node), v.Key)
		}
	}
	if why := unfenced(draft.State, at); why != nil {
		return why.At(v.Key.ID, "", "")
	}
	next := *at
	next.Abandon = true
	draft.Put(&next)
	return nil
}
