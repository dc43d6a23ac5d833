package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// timeline is true time, and the events that are still to come.
type timeline struct {
	rand *rand.Rand
	now  time.Duration
	// events are in reverse order: the next is the last.
	events []event
}

type event struct {
	at time.Duration
	do func()
}

// after schedules an event. Events of one instant happen in the order of their scheduling.
func (t *timeline) after(d time.Duration, do func()) {
	i, _ := slices.BinarySearchFunc(t.events, t.now+d, func(e event, at time.Duration) int { return cmp.Compare(at, e.at) })
	t.events = slices.Insert(t.events, i, event{t.now + d, do})
}

// step runs the next event, or moves on to until if none comes before.
func (t *timeline) step(until time.Duration) bool {
	last := len(t.events) - 1
	if last < 0 || t.events[last].at > until {
		t.now = until
		return false
	}
	next := t.events[last]
	t.now, t.events = next.at, t.events[:last]
	next.do()
	return true
}

func (t *timeline) upTo(d time.Duration) time.Duration {
	return time.Duration(t.rand.Int64N(int64(d))) + 1
}

func (t *timeline) chance(p float64) bool { return t.rand.Float64() < p }

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// clock is one machine's idea of the time.
type clock struct {
	*timeline
	skew time.Duration
	// rate is how many seconds it counts in a true one.
	rate float64
}

// mostDrift is by how much a clock may run fast or slow.
const mostDrift = 0.005

func (t *timeline) newClock() *clock {
	return &clock{timeline: t, skew: t.upTo(time.Minute), rate: 1 + mostDrift*pick(t.rand, []float64{-1, -0.1, 0.1, 1})}
}

// steady is the monotonic reading, which drifts but never jumps.
func (c *clock) steady() time.Time {
	return time.Unix(1e9, int64(float64(c.now)*c.rate)).UTC()
}

func (c *clock) read() time.Time { return c.steady().Add(c.skew) }

// span is the true time in which the clock counts at least d.
func (c *clock) span(d time.Duration) time.Duration {
	return time.Duration(float64(max(d, 0))/c.rate) + time.Microsecond
}

// loop is a level-triggered loop. It never polls, so a wake time that a decision
// forgets shows as a failure to converge.
type loop struct {
	clock *clock
	// body makes one round, which lasts until rest is called.
	body        func()
	busy, again bool
	rounds      int
}

func (l *loop) poke() {
	if l.busy {
		l.again = true
		return
	}
	l.busy = true
	l.rounds++
	l.clock.after(l.clock.upTo(2*time.Millisecond), func() {
		l.again = false
		l.body()
	})
}

// rest ends the round. The next begins with a poke or, unless it is zero, at wake.
func (l *loop) rest(wake time.Time) {
	l.busy = false
	if l.again {
		l.poke()
	} else if round := l.rounds; !wake.IsZero() {
		l.clock.after(l.clock.span(wake.Sub(l.clock.read())), func() {
			if l.rounds == round {
				l.poke()
			}
		})
	}
}
