package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

// leader imitates the server's loops for one term. It learns that the term is over
// only when the store refuses one of its drafts.
type leader struct {
	*world
	name  string
	term  term
	clock *clock
	// links are those that it believes to work.
	links             []*link
	calls             model.Calls
	schedule, control loop
}

// elect begins a new term. Each node must dial the new leader.
func (w *world) elect() {
	w.store.term++
	l := &leader{world: w, name: fmt.Sprint("lead", w.store.term), term: w.store.term, clock: w.newClock(), calls: model.NewCalls()}
	l.schedule = loop{clock: l.clock, body: l.place}
	l.control = loop{clock: l.clock, body: l.attach, busy: true}
	w.leader = l
	w.logf(l.name, "is elected")
	for _, m := range w.machines {
		m.hangUp()
	}
	l.schedule.poke()
	l.resume()
}

// resume comes before the first round of control.
func (l *leader) resume() {
	var more bool
	l.store.update(l.name, l.term, func(draft *model.Draft) bool {
		more = provision.Resume(draft)
		return true
	}, func(stored bool) {
		if stored && more {
			l.resume()
		} else if stored {
			l.control.poke()
			l.control.rest(time.Time{})
		}
	})
}

func (l *leader) stateChanged() {
	l.schedule.poke()
	l.control.poke()
	for _, k := range l.links {
		k.assign()
	}
}

func (l *leader) place() {
	connected := map[model.NodeID]bool{}
	for _, k := range l.links {
		connected[k.agent.id] = true
	}
	draft, wake := place.Plan(place.Input{State: l.store.state, Connected: connected, Now: l.clock.read(), NewID: l.newID})
	l.commit(&l.schedule, draft, wake)
}

func (l *leader) attach() {
	state, now := l.store.state, l.clock.read()
	maps.DeleteFunc(l.calls.Attempts, func(subject string, _ model.Attempt) bool { return state.At(subject) == nil })
	attachCalls, attachRetry := l.decide.attachCalls(state, l.calls, now)
	volumeCalls, volumeRetry := provision.Calls(state, l.calls, now)
	for _, call := range append(attachCalls, volumeCalls...) {
		l.perform(call)
	}
	draft := model.NewDraft(state)
	l.decide.attach(draft, l.newID)
	l.commit(&l.control, draft, model.Earliest(provision.Collect(draft, now), model.Earliest(attachRetry, volumeRetry)))
}

// commit ends the loop's round, or the loop itself once the term is over.
func (l *leader) commit(from *loop, draft *model.Draft, wake time.Time) {
	l.store.commit(l.name, l.term, draft, func(v verdict) {
		if v != deposed {
			from.rest(wake)
		}
	})
}

// perform makes a call to a controller, and stores its outcome.
func (l *leader) perform(call model.Call) {
	before := l.calls.Attempts[call.Subject()]
	record := func(reply model.Reply, failure *problem.Problem) {
		now := l.clock.read()
		l.store.update(l.name, l.term, func(draft *model.Draft) bool {
			switch {
			case call.Attachment != nil:
				attach.Finish(draft, call, reply, failure)
			case failure == nil:
				provision.Succeed(draft, call, reply, now)
			default:
				l.decide.fail(draft, call, failure, before.Fail(call.Request, failure, now).Failures, now)
			}
			return true
		}, func(stored bool) {
			if stored {
				l.calls.End(call, failure, l.clock.read())
				l.control.poke()
			}
		})
	}
	if i := slices.IndexFunc(l.links, func(k *link) bool { return k.agent.id == call.Node }); i >= 0 {
		l.links[i].call(call, record)
		return
	}
	l.after(0, func() { record(model.Reply{}, problem.New(problem.Unavailable, "node %s is not connected", call.Node)) })
}

// connect takes the link in place of any other of its node.
func (l *leader) connect(k *link) {
	l.links = append(slices.DeleteFunc(l.links, func(other *link) bool { return other.agent.id == k.agent.id }), k)
	l.schedule.poke()
	k.assign()
}

// disconnect is all that follows from a node's silence: it takes no new work, and
// keeps its allocations and volumes until it returns.
func (l *leader) disconnect(k *link) {
	l.links = slices.DeleteFunc(l.links, func(other *link) bool { return other == k })
	l.schedule.poke()
}
