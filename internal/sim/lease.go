package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
)

// sweepTime is the longest that the watchdog takes to stop a writer. With [mostDrift]
// over [model.LeaveGrace], it takes nearly all of [model.LeaseMargin].
const sweepTime = 1800 * time.Millisecond

// lease imitates a node's lease and its watchdog. It outlives the agent, and not the boot.
type lease struct {
	// deadline is in true time, and alarm is when the watchdog next looks at it.
	deadline, alarm time.Duration
	watches         []*watch
}

// watch guards one storage, from before its first mount until after its last. One that
// has lapsed never lives again.
type watch struct {
	handle        model.Handle
	lapsed, swept bool
}

func (m *machine) watch(h model.Handle) *watch {
	if i := slices.IndexFunc(m.lease.watches, func(w *watch) bool { return w.handle == h }); i >= 0 {
		return m.lease.watches[i]
	}
	return nil
}

func (m *machine) holdsLease() bool { return m.now < m.lease.deadline }

func (m *machine) watching() bool {
	return slices.ContainsFunc(m.lease.watches, func(w *watch) bool { return !w.lapsed })
}

// resumeLease is what a new agent makes of the lease that an earlier one left.
func (m *machine) resumeLease() {
	if !m.watching() {
		m.lease.deadline = 0
	}
	m.lease.deadline = min(m.lease.deadline, m.now+m.clock.span(model.LeaseTime))
	m.arm()
}

// renew moves the deadline. A lease that has run out is renewed only with revive.
func (a *agent) renew(sent, granted time.Duration, revive bool) {
	held := a.holdsLease()
	if !held && !revive {
		return
	}
	if !held {
		a.revivals++
		a.loop.poke()
	}
	a.lease.deadline = sent + a.clock.span(granted)
	a.arm()
}

// arm lets the watches lapse if the deadline has passed, or has that looked at when it will.
func (m *machine) arm() {
	switch l := m.lease; {
	case !m.watching():
	case !m.holdsLease():
		for _, w := range l.watches {
			if !w.lapsed {
				m.note("the lease of %s runs out", w.handle.External)
				w.lapsed = true
				m.after(min(m.upTo(2*sweepTime), sweepTime), func() { m.sweep(w) })
			}
		}
		m.wake()
	case l.alarm <= m.now || l.alarm > l.deadline:
		l.alarm = l.deadline
		m.after(l.alarm-m.now, m.arm)
	}
}

// sweep kills the storage's users and unmounts it, behind the plugin's back.
func (m *machine) sweep(w *watch) {
	if m.watch(w.handle) != w {
		return
	}
	m.note("the watchdog stops %s", w.handle.External)
	for _, t := range slices.Clone(m.processes) {
		if slices.Contains(handlesOf(t.alloc), w.handle) {
			t.swept = true
			m.exit(t)
		}
	}
	m.backend.disk(w.handle).unmount(m.host)
	w.swept, m.unchecked = true, true
	m.wake()
}

// lapsed reports whether the lease forbids mounting the storage and starting its users.
func (a *agent) lapsed(h model.Handle) bool {
	if w := a.watch(h); w != nil {
		return w.lapsed
	}
	at := a.assigned(h).Attachment
	return at != nil && at.Lease && !a.holdsLease()
}

// heedLease has a mount that has lapsed undone, and reports whether that may begin.
func (a *agent) heedLease(v *volume) (proceed bool) {
	w := a.watch(v.handle())
	if w == nil || !w.lapsed {
		return true
	}
	if v.have.Stage != mounts.Absent {
		v.have.Stage = mounts.Spoiled
	}
	for id := range v.have.Published {
		v.have.Published[id] = mounts.Spoiled
	}
	return w.swept
}

// guard begins a watch before a mount, if the attachment has a lease.
func (a *agent) guard(at *model.Attachment) {
	if at.Lease && a.watch(at.Handle) == nil {
		a.lease.watches = append(a.lease.watches, &watch{handle: at.Handle})
		a.arm()
	}
}

func (a *agent) endWatch(h model.Handle) {
	a.lease.watches = slices.DeleteFunc(a.lease.watches, func(w *watch) bool { return w.handle == h })
}
