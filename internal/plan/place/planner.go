package place

import (
	"iter"
	"maps"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// Input is all that placement depends on.
type Input struct {
	State model.State
	// Connected holds the nodes that can take work.
	Connected map[model.NodeID]bool
	Now       time.Time
	NewID     func() string
}

// Planner is one leader's memory from one plan to the next. The zero value remembers nothing.
type Planner struct {
	jobs      model.Agenda[*model.Job]
	volumes   model.Agenda[*model.Volume]
	evals     model.Agenda[*model.Evaluation]
	timers    map[model.JobKey]timers
	fleet     fleet
	connected map[model.NodeID]bool
}

// Notice must be told of every change of the state between two plans.
func (m *Planner) Notice(t model.Touch) {
	m.jobs.Notice(t)
	m.volumes.Notice(t)
	m.evals.Notice(t)
	m.fleet.notice(t)
}

// noticeLinks counts a node's link as part of its record; see [pass.linked].
func (m *Planner) noticeLinks(in Input) {
	if maps.Equal(m.connected, in.Connected) {
		return
	}
	relinked := model.Transition{Before: in.State, After: in.State}
	for n := range in.State.Nodes() {
		if m.connected[n.ID] != in.Connected[n.ID] {
			relinked.Paths = append(relinked.Paths, n.Path())
		}
	}
	m.jobs.Notice(relinked.Touch())
	m.connected = maps.Clone(in.Connected)
}

// Plan returns the next transaction towards what the jobs ask for, and when to plan
// again if nothing changes first. One transaction may not hold all that is to do;
// planning on its result continues the work.
func (m *Planner) Plan(in Input) (draft *model.Draft, wake time.Time) {
	p := newPass(in, &m.fleet)
	if in.State.Recovery() != nil {
		*m = Planner{}
		return p.draft, wake
	}
	defer func() { m.fleet.notice(p.draft.Touch()) }()
	m.noticeLinks(in)
	wake = work(p, &m.jobs, in.State.Jobs(), func(job *model.Job) {
		p.timers, p.timed = m.timers[job.Key], nil
		p.planJob(job)
		m.keepTimers(job.Key, p)
	})
	wake = model.Earliest(wake, work(p, &m.volumes, in.State.AllEphemeralVolumes(), p.collectEphemeral))
	wake = model.Earliest(wake, work(p, &m.evals, in.State.Evals(), p.collectEval))
	p.finishDrains()
	return p.draft, model.Earliest(wake, p.wake)
}

func work[R model.Record](p *pass, agenda *model.Agenda[R], all iter.Seq[R], decide func(R)) time.Time {
	return agenda.Work(p.draft, all, p.Now, func(r R) (wake time.Time) {
		decide(r)
		wake, p.wake = p.wake, wake
		return wake
	})
}

// pass is the work on one transaction.
type pass struct {
	Input
	draft *model.Draft
	fleet *fleet
	// wake, timers and timed are about the record in hand. timed are the timers that have been asked about.
	wake          time.Time
	timers, timed timers
}

func newPass(in Input, nodes *fleet) *pass {
	return &pass{Input: in, draft: model.NewDraft(in.State), fleet: nodes}
}

// linked reads the node's record, so that the job is planned again when the link changes.
func (p *pass) linked(id model.NodeID) bool { return p.draft.Node(id) != nil && p.Connected[id] }
