package place

import (
	"maps"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// Timers remember since when one leader has seen each condition hold. They are never
// stored: a new leader starts them again, so that no two machines' clocks are compared,
// and a time without a leader counts neither for an allocation nor against it.
type Timers map[timer]time.Time

// timer names a condition. One that a whole pass has not asked about starts again.
type timer struct {
	what       string
	deployment model.DeploymentID
	subject    string
	// round tells apart the times that the condition held, should a pass have missed the gap.
	round int
}

// lasted reports whether the condition has held for so long, and otherwise plans again when it will have.
func (p *planner) lasted(t timer, period time.Duration) bool {
	since, running := p.Timers[t]
	if !running {
		since = p.Now
	}
	p.timed[t] = since
	due := since.Add(period)
	if p.Now.Before(due) {
		p.wake = model.Earliest(p.wake, due)
		return false
	}
	return true
}

func (p *planner) keepTimers() {
	if p.Timers == nil {
		return
	}
	if !p.draft.Full() {
		clear(p.Timers)
	}
	maps.Copy(p.Timers, p.timed)
}
