package services

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// firstProbe is the longest that a check waits before it first asks.
const firstProbe = time.Second

// Host is the allocation that a [Set] belongs to. Where a task is empty, all are meant.
type Host interface {
	Exec(ctx context.Context, task string, command []string, output io.Writer) (exitCode int, err error)
	// Started is the latest start of the task, or zero unless it runs.
	Started(task string) time.Time
	Restart(task, reason string)
	// Changed says that the offers, or the health of one, have changed.
	Changed(ctx context.Context)
}

// Set runs the checks of one allocation's offers.
type Set struct {
	host     Host
	checking sync.WaitGroup

	mu      sync.Mutex
	entries []*entry
}

type entry struct {
	model.Offer
	// stop is nil until the checks run.
	stop context.CancelFunc
}

// NewSet holds an earlier agent's offers. Their checks resume with [Set.Keep].
func NewSet(host Host, offers []model.Offer) *Set {
	s := &Set{host: host}
	for _, offer := range offers {
		s.entries = append(s.entries, &entry{Offer: offer})
	}
	return s
}

// Offers returns the offers with the present health of their checks.
func (s *Set) Offers() []model.Offer {
	s.mu.Lock()
	defer s.mu.Unlock()
	var offers []model.Offer
	for _, e := range s.entries {
		offers = append(offers, e.Offer)
	}
	return offers
}

// Keep replaces the offers, and checks them until ctx ends. A check that carries on
// within one run keeps its health.
func (s *Set) Keep(ctx context.Context, offers []model.Offer) {
	s.mu.Lock()
	old := s.entries
	s.entries = nil
	for _, offer := range offers {
		e := successor(old, offer)
		s.entries = append(s.entries, e)
		if e.stop == nil {
			var checking context.Context
			checking, e.stop = context.WithCancel(ctx)
			for i := range e.Service.Checks {
				s.checking.Go(func() { s.check(checking, e, i) })
			}
		}
	}
	for _, e := range old {
		if e.stop != nil && !slices.Contains(s.entries, e) {
			e.stop()
		}
	}
	changed := !slices.Equal(old, s.entries)
	s.mu.Unlock()
	if changed {
		s.host.Changed(ctx)
	}
}

// Wait returns once the checks have ended.
func (s *Set) Wait() { s.checking.Wait() }

func successor(old []*entry, offer model.Offer) *entry {
	var known []model.CheckStatus
	for _, e := range old {
		if e.Service.ID == offer.Service.ID && e.Run.Equal(offer.Run) {
			if e.Source == offer.Source {
				return e
			}
			known = e.Checks
		}
	}
	offer.Checks = nil
	for _, check := range offer.Service.Checks {
		status := model.CheckStatus{ID: check.ID, Health: check.Initial, Since: time.Now()}
		if i := slices.IndexFunc(known, func(c model.CheckStatus) bool { return c.ID == check.ID }); i >= 0 {
			status = known[i]
		}
		status.Name = check.Name
		offer.Checks = append(offer.Checks, status)
	}
	return &entry{Offer: offer}
}

func (s *Set) check(ctx context.Context, e *entry, i int) {
	check := &e.Service.Checks[i]
	var count tally
	next := time.NewTimer(min(check.Interval, firstProbe))
	defer next.Stop()
	for {
		select {
		case <-next.C:
		case <-ctx.Done():
			return
		}
		next.Reset(check.Interval)
		began := time.Now()
		got := probe(ctx, s.host, check)
		if ctx.Err() != nil {
			return
		}
		health, changed := s.record(e, i, &count, got)
		if changed {
			s.host.Changed(ctx)
		}
		if started := s.host.Started(check.Task); started.IsZero() {
			count.strikes = 0
		} else if count.spent(check.Restart, health, began.Sub(started)) {
			s.host.Restart(check.Task, fmt.Sprintf("Check %q of service %q is %s", check.Name, e.Service.Name, health))
		}
	}
}

// record keeps only an answer that changes the check's health, or is its first, so
// that a steady check causes no write.
func (s *Set) record(e *entry, i int, count *tally, got answer) (_ model.CheckHealth, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := e.Checks[i]
	health := count.judge(&e.Service.Checks[i], status.Health, got.health)
	if health == status.Health && (status.Output != "" || got.output == "" || got.health != health) {
		return health, false
	}
	if health != status.Health {
		status.Health, status.Since = health, time.Now()
	}
	status.Output, status.Code = got.output, got.code
	e.Checks = slices.Clone(e.Checks) // Readers hold the old one.
	e.Checks[i] = status
	return health, true
}
