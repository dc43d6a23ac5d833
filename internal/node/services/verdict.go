package services

import (
	"time"

	"github.com/berth-project/berth/internal/model"
)

// tally counts a check's answers in a row.
type tally struct {
	passes, failures int
	// strikes are the failures that count towards a restart.
	strikes int
}

// judge returns the check's health after one more answer.
func (t *tally) judge(check *model.Check, was, answered model.CheckHealth) model.CheckHealth {
	if answered == model.CheckPassing {
		if t.passes, t.failures = t.passes+1, 0; t.passes >= check.PassAfter {
			return answered
		}
		return was
	}
	t.passes, t.failures = 0, t.failures+1
	switch {
	case t.failures >= check.FailAfter:
		return answered
	case t.failures >= check.WarnAfter && was != model.CheckCritical:
		return model.CheckWarning
	default:
		return was
	}
}

// spent reports whether the answer that was last judged calls for a restart of a task
// that has run for so long.
func (t *tally) spent(policy model.CheckRestart, health model.CheckHealth, running time.Duration) bool {
	bad := health == model.CheckCritical || health == model.CheckWarning && !policy.IgnoreWarnings
	if policy.Limit == 0 || !bad || t.failures == 0 || running < policy.Grace {
		t.strikes = 0
		return false
	}
	t.strikes = (t.strikes + 1) % policy.Limit
	return t.strikes == 0
}
