package attach

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Waits lists why the allocation's volumes are not yet mounted or let go, or why it has not left its node (G10).
func Waits(s model.State, a *model.Alloc) []problem.Problem {
	status := s.Status(a.ID)
	waits := slices.Clone(status.Waits)
	switch absence := s.Absence(a.Node); {
	case status.Released:
	case s.Recovery() != nil:
		return []problem.Problem{*s.Recovering()}
	case a.Lost && (absence != nil || s.Node(a.Node) == nil):
		waits = nil
	case absence != nil && absence.Down:
		waits = []problem.Problem{*problem.New(problem.NodeDown, "the node is down, and nothing is known of the allocation").At("", s.NodeName(a.Node), "")}
	}
	if a.Held != nil {
		waits = append(waits, *a.Held)
	} else if why := turnToMove(s, a); why != nil {
		waits = append(waits, *why)
	}
	for _, claim := range a.Claims {
		at := s.Attachment(claim.Handle, a.Node)
		if s.Live(a) && (at == nil || !at.Serves(a.ID)) {
			waits = append(waits, grantWaits(s, a, claim)...)
		} else if at != nil && (at.Serves(a.ID) || slices.Contains(at.Former, a.ID)) {
			if why := Wait(s, at); why != nil {
				waits = append(waits, *why)
			}
		}
	}
	return waits
}

// turnToMove says why a service still runs on a node that is being drained. Placement moves it
// at once unless its group's earlier moves have yet to prove themselves.
func turnToMove(s model.State, a *model.Alloc) *problem.Problem {
	drain := s.Order(a.Node).Drain
	if drain == nil || !s.Live(a) || s.Status(a.ID).Phase != model.Running || s.Down(a.Node) {
		return nil
	}
	policy := s.AllocGroup(a).Migrate
	if job := s.Job(a.Job); job != nil {
		if group := s.Spec(job.Key, job.Version).Group(a.Group); group != nil && group.Migrate.MaxParallel > 0 {
			policy = group.Migrate
		}
	}
	if policy.MaxParallel == 0 {
		return nil
	}
	return problem.New(problem.StepRunning, "it waits its turn to leave the draining node: migrate moves %d of group %q at a time, each until it has been well for %v",
		policy.MaxParallel, a.Group, policy.MinHealthyTime).At("", s.NodeName(a.Node), "").Dated(drain.Started).
		Fix("The job's status shows how far the replacements are. Repeating the drain with -force moves the rest at once, and stops batch jobs.")
}

// grantWaits says why the allocation is no user yet and, where others are in the
// way, what holds those up in turn.
func grantWaits(s model.State, a *model.Alloc, claim model.Claim) []problem.Problem {
	why := obstacle(s, a, claim)
	if why == nil && s.Attachment(claim.Handle, a.Node) == nil {
		_, why = describe(s, a.Node, claim)
	}
	if why == nil {
		return nil
	}
	waits := []problem.Problem{*why.At(claim.Volume.ID, s.NodeName(a.Node), string(model.StepAttach))}
	for at := range s.HandleAttachments(claim.Handle) {
		if at.Phase == model.Stale && at.Node != a.Node {
			continue
		}
		if unfenced(s, at) != nil {
			// It says all that the first would, and its way out is the one that works.
			waits[0] = *Wait(s, at)
			continue
		}
		if at.Problem != nil {
			waits = append(waits, *at.Problem)
		}
		for _, user := range at.Users {
			waits = append(waits, s.Status(user).Waits...)
		}
	}
	return waits
}

// Wait says why the attachment's current phase has not ended, or returns nil.
func Wait(s model.State, at *model.Attachment) *problem.Problem {
	if why := unfenced(s, at); why != nil {
		return why.At(at.Volume.ID, s.NodeName(at.Node), string(model.StepUnpublish))
	}
	step := model.StepAttach
	switch at.Phase {
	case model.Attached, model.Releasing, model.Stale:
		return at.Problem
	case model.Detaching:
		step = model.StepDetach
	case model.Attaching:
	}
	_, _, why := s.ControllerFor(at.Errand())
	if why == nil && at.Problem != nil {
		return at.Problem
	}
	if why == nil {
		why = problem.New(problem.StepRunning, "waiting for plugin %q to answer", at.Handle.Plugin)
	}
	return why.At(at.Volume.ID, s.NodeName(at.Node), string(step))
}
