package place

import (
	"maps"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// timers remember since when one leader has seen each condition hold. They are never
// stored: a new leader starts them again, so that no two machines' clocks are compared,
// and a time without a leader counts neither for an allocation nor against it.
type timers map[timer]time.Time

// timer names a condition. One that a whole pass over its job has not asked about starts again.
type timer struct {
	what       string
	deployment model.DeploymentID
	subject    string
	// round tells apart the times that the condition held, should a pass have missed the gap.
	round int
}

// lasted reports whether the condition has held for so long, and otherwise plans again when it will have.
func (p *pass) lasted(t timer, period time.Duration) bool {
	since, running := p.timers[t]
	if !running {
		since = p.Now
	}
	if p.timed == nil {
		p.timed = timers{}
	}
	p.timed[t] = since
	due := since.Add(period)
	if p.Now.Before(due) {
		p.wake = model.Earliest(p.wake, due)
		return false
	}
	return true
}

// Afresh returns a planner that has the timers and nothing else, and so looks at everything. Where
// this one has come to rest, that one must find nothing to do.
func (m *Planner) Afresh() *Planner {
	fresh := &Planner{timers: map[model.JobKey]timers{}}
	for job, running := range m.timers {
		fresh.timers[job] = maps.Clone(running)
	}
	return fresh
}

func (m *Planner) keepTimers(job model.JobKey, p *pass) {
	kept := p.timed
	if p.draft.Full() && p.timers != nil {
		maps.Copy(p.timers, p.timed)
		kept = p.timers
	}
	if m.timers == nil {
		m.timers = map[model.JobKey]timers{}
	}
	if m.timers[job] = kept; kept == nil {
		delete(m.timers, job)
	}
}
