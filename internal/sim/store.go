package sim

import (
	"fmt"

	"github.com/berth-project/berth/internal/model"
)

// store stands for etcd. A transaction arrives some time after its draft was made,
// and applies only if every revision that it compares, and its term, still hold.
type store struct {
	*world
	state model.State
	term  term
}

// term counts the leaders.
type term int

// anyTerm is for writes that need no leadership: those of users and of nodes.
const anyTerm term = 0

type verdict int

const (
	committed verdict = iota
	conflict
	deposed
)

func (s *store) commit(who string, t term, draft *model.Draft, done func(verdict)) {
	if draft.Empty() {
		done(committed)
		return
	}
	changes := s.decide.changes(draft)
	s.after(s.latency(), func() { done(s.apply(who, t, changes)) })
}

// update repeats a decision until it is stored, it declines, or the term is over.
func (s *store) update(who string, t term, decide func(*model.Draft) bool, done func(stored bool)) {
	draft := model.NewDraft(s.state)
	if !decide(draft) {
		done(false)
		return
	}
	s.commit(who, t, draft, func(v verdict) {
		if v == conflict {
			s.update(who, t, decide, done)
		} else {
			done(v == committed)
		}
	})
}

func (s *store) apply(who string, t term, changes []model.Change) verdict {
	if t != anyTerm && t != s.term {
		s.logf(who, "cannot write: its term is over")
		return deposed
	}
	for _, change := range changes {
		if s.revision(change.Path).ModifyIndex != change.Expect {
			s.logf(who, "cannot write: %s has changed", change.Path)
			return conflict
		}
	}
	s.state.Index++
	for _, change := range changes {
		if change.Write {
			s.write(who, change)
		}
	}
	s.unchecked = true
	s.leader.stateChanged()
	return committed
}

func (s *store) revision(path string) model.Revision {
	if r := s.state.At(path); r != nil {
		return *r.Rev()
	}
	return model.Revision{}
}

func (s *store) write(who string, change model.Change) {
	if change.Record == nil {
		s.state = s.state.Without(change.Path)
		s.logf(who, "removes %s", change.Path)
		return
	}
	rev := model.Revision{CreateIndex: s.revision(change.Path).CreateIndex, ModifyIndex: s.state.Index}
	if rev.CreateIndex == 0 {
		rev.CreateIndex = s.state.Index
	}
	*change.Record.Rev() = rev
	s.state = s.state.With(change.Record)
	if v, ok := change.Record.(*model.Volume); ok && v.Failure != nil {
		delete(s.wishes.deletes, v.Failure.Work)
	}
	if s.tracing {
		s.logf(who, "writes %s%s", change.Path, gist(change.Record))
	}
}

// gist is what a reader of a trace needs to know of a record.
func gist(record model.Record) string {
	switch r := record.(type) {
	case *model.Alloc:
		return fmt.Sprintf(": %s v%d on %s, stop=%t held=%t", r.Name(), r.JobVersion, r.Node, r.Stop, r.Held != nil)
	case *model.AllocStatus:
		return fmt.Sprintf(": %s, released=%t", r.Phase, r.Released)
	case *model.Attachment:
		return fmt.Sprintf(": %s as %s, users=%v former=%v", r.Phase, r.Capability.Access, r.Users, r.Former)
	case *model.Node:
		_, why := model.NodeService(r.Plugins, pluginID)
		return fmt.Sprintf(": plugin healthy=%t", why == nil)
	case *model.Volume:
		text := fmt.Sprintf(": storage=%q", r.Handle().External)
		if r.Work != nil {
			text += fmt.Sprintf(", to %s, stalled=%t uncertain=%t", r.Work.Step, r.Work.Stalled, r.Work.Uncertain)
		}
		if r.Failure != nil {
			text += ", given up"
		}
		return text
	default:
		return ""
	}
}
