package place

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// longestHistory bounds the failures that an allocation remembers beyond those that
// its policy counts. Every delay has reached its limit by then.
const longestHistory = 32

// reschedule replaces a failed allocation as its group's policy allows.
func (j *jobPlan) reschedule(group *model.Group, s slot, failed *model.Alloc) *problem.Problem {
	policy := group.Reschedule
	failedAt := j.draft.Status(failed.ID).Finished()
	history := relevant(policy, failed, failedAt)
	if !policy.Unlimited && len(history) >= policy.Attempts {
		return nil
	}
	if due := failedAt.Add(delay(policy, len(history))); j.Now.Before(due) {
		j.wake = model.Earliest(j.wake, due)
		why := problem.New(problem.RescheduleDelay, "allocation %s failed, and is replaced at %s",
			failed.ID.Short(), due.UTC().Format(time.RFC3339)).Dated(failedAt)
		why.Retry = problem.Moment(due)
		return why
	}
	return j.place(group, s, failed, append(history, model.Reschedule{At: j.Now, Alloc: failed.ID, Node: failed.Node}))
}

// relevant returns a copy of the earlier reschedules that still count: those within
// the interval or, without a limit, all since the last run that outlasted the delay.
func relevant(policy model.ReschedulePolicy, failed *model.Alloc, failedAt time.Time) []model.Reschedule {
	history := slices.Clone(failed.Reschedules)
	if !policy.Unlimited {
		return slices.DeleteFunc(history, func(r model.Reschedule) bool { return failedAt.Sub(r.At) > policy.Interval })
	}
	if failedAt.Sub(failed.Created) > max(policy.MaxDelay, policy.Delay) {
		return nil
	}
	return history[max(0, len(history)-longestHistory):]
}

// delay is the wait before the replacement that follows so many earlier ones.
func delay(policy model.ReschedulePolicy, earlier int) time.Duration {
	limit := max(policy.MaxDelay, policy.Delay)
	before, current := time.Duration(0), policy.Delay
	for ; earlier > 0 && current < limit; earlier-- {
		switch policy.Growth {
		case model.Exponential:
			current *= 2
		case model.Fibonacci:
			before, current = current, before+current
		case model.Constant:
		}
	}
	return min(current, limit)
}
