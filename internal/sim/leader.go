package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/audit"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

// leader imitates the server's loops for one term. Once deposed it is cut off from the
// store: its state stands still and its writes hang, but its links work until it resigns.
type leader struct {
	*world
	name  string
	term  term
	clock *clock
	over  bool

	state model.State
	// These two save looking into the state at every beat.
	anyAbsent, recovering bool

	contact *presence.Contact
	// confirmed is a moment at which no later term had begun.
	confirmed time.Time
	// links are those that it believes to work.
	links             []*link
	turns             map[model.NodeID][]func()
	calls             model.Calls
	schedule, control loop
	placer            place.Planner
	attacher          attach.Planner
	// latest is the furthest that placement has seen the clock go.
	latest time.Time
}

// elect begins a term, unless one is running.
func (w *world) elect() {
	if w.leader != nil && w.leader.reigns() {
		return
	}
	w.store.term++
	l := &leader{
		world: w, name: fmt.Sprint("lead", w.store.term), term: w.store.term, clock: w.newClock(),
		calls: model.NewCalls(), turns: map[model.NodeID][]func(){},
	}
	l.confirmed = l.clock.steady()
	l.contact = presence.NewContact(w.period, l.confirmed)
	l.schedule = loop{clock: l.clock, body: l.place}
	l.control = loop{clock: l.clock, body: l.attach, busy: true}
	w.leader = l
	w.logf(l.name, "is elected")
	l.stateChanged(nil)
	for _, m := range w.machines {
		m.wake()
	}
	l.resume()
	l.watchNodes()
	if w.backend.info.ListsAttachments {
		l.audit("", time.Time{})
	}
}

func (l *leader) reigns() bool { return l.term == l.store.term }

func (l *leader) resign() {
	l.logf(l.name, "resigns")
	l.over = true
	for _, m := range l.machines {
		if a := m.agent; a != nil && a.link != nil && a.link.server == l {
			a.link.end()
		}
	}
}

// confirm calls back once the store has said that the term holds.
func (l *leader) confirm(holds func()) {
	l.after(l.store.delay(), func() {
		if l.reigns() {
			holds()
		}
	})
}

func (l *leader) commit(draft *model.Draft, done func()) {
	l.store.commit(l.name, l.term, draft, func(verdict) { done() })
}

func (l *leader) update(decide func(*model.Draft) bool, done func(stored bool)) {
	l.store.update(l.name, l.term, &l.state, decide, done)
}

// resume comes before the first round of control.
func (l *leader) resume() {
	var more bool
	l.update(func(draft *model.Draft) bool {
		more = provision.Resume(draft) || attach.Resume(draft) || snapshot.Resume(draft)
		return true
	}, func(bool) {
		if more {
			l.resume()
			return
		}
		l.control.poke()
		l.control.rest(time.Time{})
	})
}

// stateChanged is given the paths of the records that did.
func (l *leader) stateChanged(paths []string) {
	touch := l.decide.touch(model.Transition{Before: l.state, After: l.store.state, Paths: paths})
	l.placer.Notice(touch)
	l.attacher.Notice(touch)
	l.state, l.anyAbsent = l.store.state, false
	for range l.state.Absences() {
		l.anyAbsent = true
	}
	l.recovering = l.state.Recovery() != nil
	l.poke()
	for _, k := range slices.Clone(l.links) {
		k.assign()
	}
}

func (l *leader) poke() {
	l.schedule.poke()
	l.control.poke()
}

func (l *leader) linked() map[model.NodeID]bool {
	all := map[model.NodeID]bool{}
	for _, k := range l.links {
		all[k.agent.id] = true
	}
	return all
}

func (l *leader) linkOf(id model.NodeID) *link {
	if i := slices.IndexFunc(l.links, func(k *link) bool { return k.agent.id == id }); i >= 0 {
		return l.links[i]
	}
	return nil
}

func (l *leader) place() {
	if l.over {
		return
	}
	in := place.Input{State: l.state, Connected: l.linked(), Now: l.clock.read(), NewID: l.newID}
	draft, wake := l.placer.Plan(in)
	l.checkPlacer(in, draft, wake)
	l.commit(draft, func() { l.schedule.rest(wake) })
}

func (l *leader) attach() {
	if l.over {
		return
	}
	state, now := l.state, l.clock.read()
	l.calls.Linked = l.linked()
	maps.DeleteFunc(l.calls.Attempts, func(subject string, _ model.Attempt) bool { return state.At(subject) == nil })
	attachCalls, attachRetry := l.decide.attachCalls(state, l.calls, now)
	volumeCalls, volumeRetry := l.decide.volumeCalls(state, l.calls, now)
	snapshotCalls, snapshotRetry := snapshot.Calls(state, l.calls, now)
	for _, call := range slices.Concat(attachCalls, volumeCalls, snapshotCalls) {
		l.perform(call)
	}
	draft := model.NewDraft(state)
	l.decide.attach(&l.attacher, draft, l.newID)
	l.checkAttacher(draft)
	wake := model.Earliest(provision.Collect(draft, now), model.Earliest(attachRetry, volumeRetry))
	wake = model.Earliest(wake, model.Earliest(l.decide.schedule(draft, now, l.newID), snapshotRetry))
	l.commit(draft, func() { l.control.rest(wake) })
}

// perform makes a call to a controller, and stores its outcome.
func (l *leader) perform(call model.Call) {
	before, r := l.calls.Attempts[call.Subject()], l.request(call)
	record := func(reply model.Reply, failure *problem.Problem) {
		now := l.clock.read()
		l.update(func(draft *model.Draft) bool {
			switch {
			case call.Attachment != nil:
				attach.Finish(draft, call, reply, failure)
			case call.Snapshot != nil:
				l.decide.finishSnapshot(draft, call, reply, failure)
			case failure == nil:
				l.decide.succeed(draft, call, reply, now)
			default:
				l.decide.fail(draft, call, failure, before.Fail(call.Request, failure, now).Failures, now)
			}
			return true
		}, func(bool) {
			if failure == nil {
				failure = snapshot.Unready(call, reply)
			}
			l.calls.End(call, failure, l.clock.read())
			l.control.poke()
		})
	}
	l.confirm(func() { l.call(call.Node, r, record) })
}

func (l *leader) call(node model.NodeID, r *request, done answer) {
	if k := l.linkOf(node); k != nil {
		k.call(r, done)
		return
	}
	l.after(0, func() { done(model.Reply{}, problem.New(problem.Unavailable, "node %s is not connected", node)) })
}

// audit has the plugin list its attachments when that is due. The last listing began at
// that time, with the controller of that epoch. Its rounds are rarer than the server's.
func (l *leader) audit(epoch string, began time.Time) {
	if !l.reigns() {
		return
	}
	again := func() { l.after(l.upTo(8*roundPause), func() { l.audit(epoch, began) }) }
	draft, now := model.NewDraft(l.state), l.clock.read()
	audit.Sweep(draft, now)
	l.commit(draft, func() {
		before := l.state
		node, controller, why := before.ControllerFor(model.Errand{Plugin: pluginID, Linked: l.linked()})
		if why != nil || l.recovering || epoch == controller.Epoch() && now.Sub(began) < audit.Pause(before, pluginID, now) {
			again()
			return
		}
		epoch, began = controller.Epoch(), now
		l.call(node.ID, l.request(model.Call{Step: model.StepList, Plugin: pluginID}), func(reply model.Reply, failure *problem.Problem) {
			l.update(func(draft *model.Draft) bool {
				l.decide.compare(draft, audit.Listing{Plugin: pluginID, Before: before, Published: reply.Published}, l.newID)
				return failure == nil
			}, func(bool) { again() })
		})
	})
}
