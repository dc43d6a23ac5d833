package model

import (
	"time"

	"github.com/berth-project/berth/internal/problem"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Attempt remembers the failures of one request, to space out its retries. It lives
// in memory only: after a restart every request is tried again at once.
type Attempt struct {
	// Request identifies what was asked and of which plugin instance. When either
	// changes, earlier failures no longer count.
	Request  string
	Failures int
	At       time.Time
	Problem  *problem.Problem
}

// Fail returns the attempt after one more failure of the request. Its problem says since
// when the step has been failing, whatever was asked, and when it is due again.
func (a Attempt) Fail(request string, p *problem.Problem, now time.Time) Attempt {
	next := Attempt{Request: request, Failures: 1, At: now, Problem: p.Dated(now)}
	if a.Request == request {
		next.Failures += a.Failures
	}
	if a.Problem != nil {
		next.Problem.Since = a.Problem.Since
	}
	_, retry := next.Due(request, now)
	next.Problem.Retry = problem.Moment(retry)
	return next
}

// Due reports whether the request may be sent now. If not, retry is when it may,
// or zero when the plugin has refused it for good (CSI, Error Scheme).
func (a Attempt) Due(request string, now time.Time) (due bool, retry time.Time) {
	if a.Request != request || a.Failures == 0 {
		return true, time.Time{}
	}
	if a.Problem.Code == problem.PluginRefused {
		return false, time.Time{}
	}
	retry = a.At.Add(min(firstRetry<<min(a.Failures-1, 16), lastRetry))
	if now.Before(retry) {
		return false, retry
	}
	return true, time.Time{}
}

// Earliest returns the earlier of two wake times, where zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
