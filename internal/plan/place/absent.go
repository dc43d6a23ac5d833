package place

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// rescue replaces an allocation whose node is down. One that has no other place is left
// as it is, and so carries on if the node returns.
func (j *jobPlan) rescue(group *model.Group, s slot, stranded *model.Alloc) *problem.Problem {
	absence := j.draft.Absence(stranded.Node)
	if group.StaysWhenLost {
		return problem.New(problem.NoNode, "node %s is down, and the group's disconnect block forbids a replacement", j.draft.NodeName(stranded.Node)).
			Fix("Bring the node back, or give it up with `berth node fence`.")
	}
	if absence.Spared && len(stranded.Claims) > 0 {
		return model.Sparing(j.draft.NodeName(stranded.Node)).At(stranded.Claims[0].Volume.ID, "", string(model.StepPlace))
	}
	why := j.place(group, s, stranded, nil)
	if why == nil {
		j.draft.DependOn(absence)
	}
	return why
}

// abandoned reports whether an operator has given the allocation's node up. Plugins stay
// until it is purged, since a node that returns needs them to clean up.
func (p *pass) abandoned(a *model.Alloc) bool {
	absence := p.draft.Absence(a.Node)
	return absence != nil && (absence.Purge || absence.Fenced && len(p.draft.AllocGroup(a).Plugins()) == 0)
}

// giveUpOn stops waiting for a down node's word on an allocation that is over.
func (j *jobPlan) giveUpOn(a *model.Alloc) {
	if a.Lost || !j.draft.Down(a.Node) || j.draft.Live(a) || j.draft.Status(a.ID).Released {
		return
	}
	lost := *a
	lost.Lost = true
	j.put(&lost)
	j.draft.DependOn(j.draft.Absence(a.Node))
}

// away says why the node cannot be given the group just now, or returns nil.
func (p *pass) away(group *model.Group, node model.NodeID) *problem.Problem {
	switch absence := p.draft.Absence(node); {
	case absence != nil && absence.Down:
		return problem.New(problem.NoNode, "it is down")
	case absence != nil:
		return problem.New(problem.NoNode, "its agent is stopped")
	case !p.linked(node):
		return problem.New(problem.NoNode, "it is not connected")
	case len(group.Plugins()) == 0 && p.draft.CleaningUp(node):
		return problem.New(problem.NoNode, "it has not finished cleaning up after being down")
	default:
		return nil
	}
}
