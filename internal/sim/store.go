package sim

import (
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// store stands for etcd. A transaction arrives some time after its draft was made,
// and applies only if every revision that it compares, and its term, still hold.
type store struct {
	*world
	state model.State
	term  term
	// generation counts the restores.
	generation int
	// stalled is until when it answers nobody.
	stalled time.Duration
}

// term counts the leaders.
type term int

// anyTerm is for writes that need no leadership: those of users.
const anyTerm term = 0

type verdict int

const (
	committed verdict = iota
	conflict
)

func (s *store) delay() time.Duration { return max(s.stalled-s.now, 0) + s.latency() }

// commit never answers a leader whose term is over.
func (s *store) commit(who string, t term, draft *model.Draft, done func(verdict)) {
	if draft.Empty() {
		done(committed)
		return
	}
	changes, generation := s.decide.changes(draft), s.generation
	s.after(s.delay(), func() {
		switch {
		case t != anyTerm && t != s.term:
			s.logf(who, "cannot write: its term is over")
		case generation != s.generation:
			done(conflict)
		default:
			done(s.apply(who, changes))
		}
	})
}

// update repeats a decision, on the writer's view, until it is stored or it declines.
func (s *store) update(who string, t term, view *model.State, decide func(*model.Draft) bool, done func(stored bool)) {
	draft := model.NewDraft(*view)
	if !decide(draft) {
		done(false)
		return
	}
	s.commit(who, t, draft, func(v verdict) {
		if v == conflict {
			s.update(who, t, view, decide, done)
		} else {
			done(true)
		}
	})
}

// replace puts a snapshot in the state's place, and begins a recovery.
func (s *store) replace(snapshot model.State) {
	snapshot.Index = s.state.Index + 1
	s.state = snapshot
	s.generation++
	s.write("user", model.Change{Path: new(model.Recovery).Path(), Record: &model.Recovery{}})
}

func (s *store) apply(who string, changes []model.Change) verdict {
	for _, change := range changes {
		if s.revision(change.Path).ModifyIndex != change.Expect {
			s.logf(who, "cannot write: %s has changed", change.Path)
			return conflict
		}
	}
	s.state.Index++
	var paths []string
	for _, change := range changes {
		if change.Write {
			s.write(who, change)
			paths = append(paths, change.Path)
		}
	}
	s.unchecked = true
	if s.leader.reigns() {
		s.leader.stateChanged(paths)
	}
	return committed
}

func (s *store) revision(path string) model.Revision {
	if r := s.state.At(path); r != nil {
		return *r.Rev()
	}
	return model.Revision{}
}

func (s *store) write(who string, change model.Change) {
	s.observe(s.state.At(change.Path), change.Record)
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
	if s.tracing {
		s.logf(who, "writes %s%s", change.Path, gist(change.Record))
	}
}

func mark(name string, set bool) string {
	if set {
		return " " + name
	}
	return ""
}

// gist is what a reader of a trace needs to know of a record.
func gist(record model.Record) string {
	switch r := record.(type) {
	case *model.Alloc:
		return fmt.Sprintf(": %s v%d on %s, stop=%t lost=%t held=%t", r.Name(), r.JobVersion, r.Node, r.Stop, r.Lost, r.Held != nil)
	case *model.AllocStatus:
		return fmt.Sprintf(": %s, released=%t", r.Phase, r.Released)
	case *model.Attachment:
		return fmt.Sprintf(": %s %s as %s, users=%v former=%v evidence=%q%s", r.ID, r.Phase, r.Capability.Access, r.Users, r.Former, r.Evidence,
			mark("lease", r.Lease)+mark("forced", r.Forced)+mark("stray", r.Stray)+mark("doubtful", r.Doubtful))
	case *model.Absence:
		return ":" + mark("left", r.Left) + mark("down", r.Down) + mark("spared", r.Spared) + mark("lease-over", r.LeaseOver) +
			mark("fenced", r.Fenced) + mark("purge", r.Purge)
	case *model.Node:
		_, why := model.NodeService(r.Plugins, pluginID)
		return fmt.Sprintf(": %v, plugin healthy=%t", r.Home, why == nil)
	case *model.Guard:
		return fmt.Sprintf(": owes %d bytes", r.Grow.Bytes)
	case *model.Snapshot:
		return ":" + mark("cut", r.IsCut()) + mark("ready", r.Ready) + mark("doomed", r.Removal != nil) + mark("failed", r.Failure != nil) +
			mark("stalled", r.Effort.Stalled) + mark("uncertain", r.Effort.Uncertain)
	case *model.Volume:
		text := fmt.Sprintf(": storage=%q", r.Handle().External)
		if r.Storage != nil {
			text += fmt.Sprintf(" of %d bytes %v", r.Storage.Size(), r.Storage.Mutable)
		}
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
