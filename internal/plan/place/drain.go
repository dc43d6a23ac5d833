package place

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// evicted reports whether it is the allocation's turn to leave a node that is draining or given
// up. A plugin whose turn it is still stays for as long as a volume needs it.
func (p *pass) evicted(a *model.Alloc) bool {
	drain := p.draft.Order(a.Node).Drain
	switch {
	case !p.draft.Live(a):
		return false
	case p.abandoned(a):
		return true
	case drain == nil:
		return false
	}
	overdue := p.overdue(drain)
	switch p.draft.Spec(a.Job, a.JobVersion).Type {
	case model.Batch, model.Sysbatch:
		return overdue
	case model.System:
		return !drain.KeepSystem && (overdue || !p.hasUsers(a.Node))
	default:
		return true
	}
}

// overdue reports whether the drain's deadline has passed, and otherwise plans again when it has.
func (p *pass) overdue(drain *model.Drain) bool {
	if p.Now.Before(drain.Deadline) {
		p.wake = model.Earliest(p.wake, drain.Deadline)
		return false
	}
	return !drain.Deadline.IsZero()
}

// hasUsers reports whether the node runs anything but system jobs and plugins.
func (p *pass) hasUsers(node model.NodeID) bool {
	for a := range p.draft.NodeAllocs(node) {
		if !a.Lost && !p.draft.Status(a.ID).Phase.Final() && p.draft.Spec(a.Job, a.JobVersion).Type != model.System &&
			len(p.draft.AllocGroup(a).Plugins()) == 0 {
			return true
		}
	}
	return false
}

// closed says why the node takes no new allocation, or returns nil. A plugin that is
// still there may be replaced by a new version, since unmounts may be waiting for that.
func (j *jobPlan) closed(group *model.Group, previous *model.Alloc, node model.NodeID) *problem.Problem {
	upgrade := previous != nil && previous.Node == node && !previous.Stop && previous.JobVersion != j.spec.Version
	switch order := j.draft.Order(node); {
	case !order.Ineligible || upgrade && len(group.Plugins()) > 0:
		return nil
	case order.Drain != nil:
		return problem.New(problem.NoNode, "it is being drained")
	default:
		return problem.New(problem.NoNode, "it is ineligible until `berth node eligibility -enable`")
	}
}

// finishDrains ends each drain whose node holds nothing any more.
func (p *pass) finishDrains() {
	for order := range p.draft.Drains() {
		if !p.draft.Full() && p.draft.Node(order.Node) != nil && p.drained(order.Node, order.Drain) {
			p.draft.Put(&model.NodeOrder{Node: order.Node, Ineligible: true})
		}
	}
}

func (p *pass) drained(node model.NodeID, drain *model.Drain) bool {
	for a := range p.draft.NodeAllocs(node) {
		stays := drain.KeepSystem && p.draft.Spec(a.Job, a.JobVersion).Type == model.System
		if !stays && !p.draft.Settled(a) {
			return false
		}
	}
	return true
}
