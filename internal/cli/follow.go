package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// quietPeriod is how long a wait lasts before it is news. Every start and stop
// passes through some that end by themselves.
const quietPeriod = 500 * time.Millisecond

// progress is how far a request has come at one moment.
type progress struct {
	// events have happened. Each is printed once.
	events []event
	waits  []wait
	// outcome is the last line, once the request has taken effect. failure is set if it never will.
	outcome string
	failure error
}

type event struct{ id, text string }

// wait is one thing that stands between a request and its effect.
type wait struct {
	// id stays the same while the wait lasts, although its words may change.
	id      string
	problem problem.Problem
	// patience ends the command sooner than the timeout would. Nil leaves it to the timeout.
	patience *time.Duration
	// endless waits have a deadline of their own in the agent, and outlast the timeout.
	endless bool
	// silent waits only say that something has not happened yet. They are printed on giving up.
	silent bool
}

func newWait(subject string, p problem.Problem) wait {
	return wait{id: fmt.Sprint(subject, "/", p.Volume, "/", p.Step, "/", p.Code), problem: p}
}

// follower prints what is new in each progress, and decides when to give up.
type follower struct {
	printer
	// timeout is the longest that a wait may last. Zero is for ever.
	timeout time.Duration
	// since is never reset, so that a wait which comes and goes still runs out.
	since   map[string]time.Time
	printed map[string]bool
}

func newFollower(p printer, timeout time.Duration) *follower {
	return &follower{printer: p, timeout: timeout, since: map[string]time.Time{}, printed: map[string]bool{}}
}

// follow looks again whenever the agent's state changes or a wait comes due, until
// the request has an outcome. unfinished is what the user is told on giving up.
func (c *client) follow(ctx context.Context, unfinished string, look func(context.Context) (progress, error)) error {
	f := newFollower(c.printer, c.cmd.Duration("timeout"))
	var index uint64
	var wake time.Time
	for {
		// The index is taken before the look, so no later change is missed.
		var err error
		if index, err = c.awaitChange(ctx, index, wake); err != nil {
			return err
		}
		p, err := look(ctx)
		if err != nil {
			return err
		}
		f.printEvents(p.events)
		if p.failure != nil {
			return p.failure
		}
		if p.outcome != "" {
			c.say("%s", p.outcome)
			return nil
		}
		var expired bool
		if wake, expired = f.observe(p.waits, time.Now()); expired {
			return stillWaiting(unfinished)
		}
	}
}

// awaitChange blocks until the state is past the index, or until wake unless that is zero.
func (c *client) awaitChange(ctx context.Context, index uint64, wake time.Time) (uint64, error) {
	options := c.queryOptions(ctx)
	options.WaitIndex = index
	if !wake.IsZero() {
		options.WaitTime = max(time.Until(wake), 0) + time.Millisecond
	}
	meta, err := c.api.Raw().Query("/v1/status/leader", new(json.RawMessage), options)
	if err != nil {
		return 0, c.explain(err)
	}
	return meta.LastIndex, nil
}

func (f *follower) printEvents(events []event) {
	for _, e := range events {
		f.once(e.id, oneLine(e.text))
	}
}

func (f *follower) once(id, text string) {
	if !f.printed[id] {
		f.printed[id] = true
		f.say("  %s", text)
	}
}

// observe prints the waits that have lasted, and returns when the next one comes due.
// Once one has run out, it prints them all.
func (f *follower) observe(waits []wait, now time.Time) (wake time.Time, expired bool) {
	for _, w := range waits {
		if f.since[w.id].IsZero() {
			f.since[w.id] = now
		}
		if limit, limited := f.limit(w); limited {
			end := f.since[w.id].Add(limit)
			wake, expired = model.Earliest(wake, end), expired || !now.Before(end)
		}
	}
	for _, w := range waits {
		switch news := f.since[w.id].Add(quietPeriod); {
		case expired || !w.silent && !now.Before(news):
			f.once(w.id+w.problem.Summary(), "Waiting: "+describe(w.problem, "           "))
		case !w.silent:
			wake = model.Earliest(wake, news)
		}
	}
	return wake, expired
}

func (f *follower) limit(w wait) (limit time.Duration, limited bool) {
	if w.patience != nil && f.timeout > 0 {
		return min(*w.patience, f.timeout), true
	}
	return f.timeout, f.timeout > 0 && !w.endless
}

func notYet(id, format string, args ...any) wait {
	return wait{id: id, problem: problem.Problem{Message: fmt.Sprintf(format, args...)}, silent: true}
}

func allocWaits(a *nomadcompat.AllocStubView) []wait {
	var waits []wait
	for _, p := range a.Waits {
		waits = append(waits, newWait(a.ID, p))
	}
	return waits
}
