package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// These are the node's and the server's own.
const (
	beatPause    = time.Second
	beatPatience = 3 * time.Second
	relinkPause  = 250 * time.Millisecond
	roundPause   = time.Second
	deadLink     = 5 * time.Second
	outage       = 5 * time.Second
)

// dial says hello to the leader, with all that the node holds.
func (a *agent) dial() {
	k := &link{world: a.world, agent: a, server: a.leader, told: told{allocs: map[model.AllocID]progress{}}}
	a.link = k
	hello := wire.Hello{Report: k.news(), Mounted: a.mounted()}
	hello.Report.Node = a.describe()
	k.send(&k.up, func() { k.inTurn(func(done func()) { k.admit(hello, done) }) })
}

// inTurn keeps a node's writes in order, over all its links to one leader.
func (k *link) inTurn(work func(done func())) {
	turns, id := k.server.turns, k.agent.id
	done := func() {
		if turns[id] = turns[id][1:]; len(turns[id]) > 0 {
			turns[id][0]()
		}
	}
	if turns[id] = append(turns[id], func() { work(done) }); len(turns[id]) == 1 {
		work(done)
	}
}

// admit stores the hello, and serves the link in place of any other of its node.
func (k *link) admit(hello wire.Hello, done func()) {
	l, id := k.server, k.agent.id
	earlier := l.linkOf(id)
	arrival := presence.Arrival{Mounted: hello.Mounted, Rival: earlier != nil, At: l.clock.read()}
	for _, status := range hello.Report.Allocs {
		arrival.Allocs = append(arrival.Allocs, status.ID)
	}
	var more bool
	var why *problem.Problem
	l.update(func(draft *model.Draft) bool {
		arrival.Node = new(*hello.Report.Node)
		if more, why = k.decide.admit(draft, arrival); why != nil || k.ended {
			return false
		}
		l.hear(id)
		return true
	}, func(stored bool) {
		switch {
		case !stored:
			k.refuse(why)
			done()
		case more:
			k.admit(hello, done)
		default:
			k.noteAdmission(k.agent.machine, hello.Mounted)
			if earlier != nil {
				earlier.end()
			}
			hello.Report.Node = nil
			k.storeReport(hello.Report, func() { k.serve(); done() })
		}
	})
}

func (k *link) refuse(why *problem.Problem) {
	if why != nil {
		k.agent.note("is refused: %s", why.Message)
		if why.Code == problem.NodeCloned {
			k.discard(k.agent.machine)
		}
	}
	k.end()
}

func (k *link) serve() {
	l := k.server
	if k.ended || l.over {
		k.end()
		return
	}
	l.hear(k.agent.id)
	l.links = append(l.links, k)
	l.poke()
	k.send(&k.down, func() {
		k.agent.note("is linked to %s", l.name)
		k.admitted = true
		k.agent.loop.poke()
		k.beat()
	})
	k.assign()
}

// beat renews the node's lease, and goes on doing so for as long as the link lasts.
func (k *link) beat() {
	if k.dropped || k.agent.leaving {
		return
	}
	sent := k.now
	k.send(&k.up, func() {
		doubt := k.server.hear(k.agent.id)
		if k.server.anyAbsent && k.server.state.Absence(k.agent.id) != nil {
			k.end()
			return
		}
		granted := k.decide.lease(doubt)
		k.send(&k.down, func() {
			k.agent.renew(sent, granted, k.inForce)
			k.after(beatPause, k.beat)
		})
	})
}

// leave stops the agent cleanly. It exits once the leader has answered, or has not in time.
func (a *agent) leave() {
	k, sent := a.link, a.now
	exit := func() {
		if a.agent == a {
			a.crash()
		}
	}
	if k == nil || !k.admitted {
		exit()
		return
	}
	a.leaving = true
	a.after(beatPatience, exit)
	k.send(&k.up, func() {
		k.inTurn(func(done func()) {
			heard := k.now
			if !k.ended {
				k.server.hear(a.id)
			}
			k.server.update(func(draft *model.Draft) bool {
				return !k.ended && presence.Leave(draft, a.id, k.server.clock.read()) == nil
			}, func(stored bool) {
				if stored {
					k.left[a.id] = heard
					k.send(&k.down, func() { a.renew(sent, model.LeaveGrace, k.inForce); exit() })
				}
				done()
			})
		})
	})
}

// hear notes that the node lives, and returns how long ago the term was last known to hold.
func (l *leader) hear(id model.NodeID) (doubt time.Duration) {
	now := l.clock.steady()
	l.contact.Heard[id] = now
	return now.Sub(l.confirmed)
}

// watchNodes makes sure of the term, and stores what follows from the nodes' silence.
func (l *leader) watchNodes() {
	asked := l.clock.steady()
	l.confirm(func() {
		now := l.clock.steady()
		if now.Sub(l.confirmed) > outage {
			l.contact.Since = now
		}
		l.confirmed = asked
		draft, due := l.judgeSilence(now)
		wake := model.Earliest(asked.Add(roundPause), due)
		again := func() { l.after(l.clock.span(wake.Sub(l.clock.steady())), l.watchNodes) }
		if draft == nil || draft.Empty() {
			again()
			return
		}
		wake = model.Earliest(wake, now.Add(roundPause/20))
		l.commit(draft, again)
	})
}

// judgeSilence returns no draft when there is plainly nothing to decide, which saves time.
func (l *leader) judgeSilence(now time.Time) (*model.Draft, time.Time) {
	if now.Sub(l.confirmed) > outage {
		return nil, now
	}
	for _, k := range slices.Clone(l.links) {
		if l.contact.Silence(k.agent.id, now) > deadLink {
			k.end()
		}
	}
	if !l.anyAbsent && !l.recovering && !slices.ContainsFunc(l.machines, func(m *machine) bool {
		return l.contact.Silence(m.id, now) > l.period/2
	}) {
		return nil, time.Time{}
	}
	draft := model.NewDraft(l.state)
	return draft, l.decide.presence(draft, l.contact, now)
}
