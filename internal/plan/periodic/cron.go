package periodic

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
	_ "time/tzdata" // A server without a zone database must follow a schedule that another accepted.

	"github.com/hashicorp/cronexpr"

	"github.com/berth-project/berth/internal/model"
)

// Calendar is a parsed schedule.
type Calendar struct {
	crons []*cronexpr.Expression
	zone  *time.Location
}

// Parse reads the schedule's expressions and time zone.
func Parse(schedule model.Periodic) (c Calendar, err error) {
	if c.zone, err = time.LoadLocation(schedule.Zone); err != nil || schedule.Zone == "Local" {
		return c, fmt.Errorf(`time_zone %q is not known; use a name such as "UTC" or "Europe/Paris"`, schedule.Zone)
	}
	for _, cron := range schedule.Crons {
		expression, err := ParseCron(cron)
		if err != nil {
			return c, fmt.Errorf(`%q is not a cron expression such as "*/15 * * * *": %w`, cron, err)
		}
		c.crons = append(c.crons, expression)
	}
	return c, nil
}

var (
	numberRange  = regexp.MustCompile(`(\d+)-(\d+)`)
	errBackwards = errors.New("a range in it runs backwards; split it, as in 22-23,0-2")
)

// ParseCron refuses what the library accepts, and then panics on or searches a century for.
func ParseCron(cron string) (expression *cronexpr.Expression, err error) {
	for _, ends := range numberRange.FindAllStringSubmatch(cron, -1) {
		first, _ := strconv.Atoi(ends[1])
		if last, _ := strconv.Atoi(ends[2]); last < first {
			return nil, errBackwards
		}
	}
	defer func() {
		if recover() != nil {
			err = errBackwards
		}
	}()
	if expression, err = cronexpr.Parse(cron); err == nil && expression.Next(time.Unix(0, 0).UTC()).IsZero() {
		err = errors.New("no day matches it")
	}
	return expression, err
}

// Next is the first launch after the time, or zero if there is none.
func (c Calendar) Next(after time.Time) (next time.Time) {
	for _, cron := range c.crons {
		if t := cron.Next(after.In(c.zone)); t.After(after) {
			next = model.Earliest(next, t)
		}
	}
	return next
}

// latest is the last launch in (after, now], or zero. It looks back ever further, so its cost
// does not grow with the launches that were missed.
func (c Calendar) latest(after, now time.Time) (due time.Time) {
	for back, whole := time.Second, false; due.IsZero() && !whole; back *= 2 {
		from := now.Add(-back)
		if whole = !from.After(after) || back > 100*365*24*time.Hour; whole {
			from = after
		}
		for t := c.Next(from); !t.IsZero() && !t.After(now); t = c.Next(t) {
			due = t
		}
	}
	return due
}
