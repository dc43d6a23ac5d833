package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// link is one connection between an agent and a leader. Messages keep their order in
// each direction, and those under way when it breaks are lost.
type link struct {
	*world
	agent  *agent
	server *leader
	// broken is set once no message passes. Each end finds that out in its own time:
	// dropped is the agent's knowledge, and ended is the leader's.
	broken, dropped, ended bool
	// up and down are when the last message arrives at the leader, and at the agent.
	up, down time.Duration

	assigned *wire.Assignment
	// open are the leader's calls that have had no answer.
	open []*answer

	told told
	// admitted is set once the hello is answered, and inForce once an assignment has arrived.
	admitted, inForce bool
	reporting         bool
}

// answer takes the outcome of a call.
type answer func(model.Reply, *problem.Problem)

func (k *link) send(last *time.Duration, deliver func()) {
	*last = max(*last, k.now+k.latency())
	k.after(*last-k.now, func() {
		if !k.broken {
			deliver()
		}
	})
}

// sever breaks the link and tells neither end. The agent misses the answer to a beat,
// and the leader misses the beats.
func (k *link) sever() {
	k.broken = true
	k.after(k.upTo(beatPause+beatPatience), k.drop)
}

// drop closes the agent's end.
func (k *link) drop() {
	if k.dropped {
		return
	}
	if !k.broken {
		k.after(2*socketDelay+k.latency(), k.end)
	}
	k.broken, k.dropped = true, true
	k.agent.link, k.agent.redial = nil, k.now+relinkPause
	k.agent.loop.poke()
	k.after(relinkPause, k.agent.loop.poke)
}

// end closes the leader's end, which gives up its calls.
func (k *link) end() {
	if k.ended {
		return
	}
	if !k.broken {
		k.after(k.latency(), k.drop)
	}
	k.broken, k.ended = true, true
	k.server.links = slices.DeleteFunc(k.server.links, func(other *link) bool { return other == k })
	k.server.poke()
	for _, done := range k.open {
		(*done)(model.Reply{}, problem.New(problem.PluginUnanswered, "the link broke"))
	}
}

func (k *link) call(r *request, done answer) {
	k.open = append(k.open, &done)
	r.link = k
	r.done = func(reply model.Reply, failure *problem.Problem) {
		k.send(&k.up, func() {
			k.open = slices.DeleteFunc(k.open, func(other *answer) bool { return other == &done })
			done(reply, failure)
		})
	}
	k.send(&k.down, func() { k.agent.enqueue(r) })
}

// assign sends the node its assignment, if that has changed. A node that is called down
// loses its link instead.
func (k *link) assign() {
	state, id := k.server.state, k.agent.id
	if state.Down(id) || state.Node(id) == nil {
		k.end()
		return
	}
	if state.Recovery() != nil {
		return
	}
	next := wire.Assignment{Index: state.Index}
	for a := range state.NodeAllocs(id) {
		if !state.Status(a.ID).Released {
			next.Allocs = append(next.Allocs, wire.AssignedAlloc{Alloc: a})
		}
	}
	for at := range state.NodeAttachments(id) {
		if at.Phase == model.Attached || at.Unwanted() {
			next.Attachments = append(next.Attachments, wire.AssignedAttachment{Attachment: at, Guard: state.Guard(at.Handle)})
		}
	}
	if last := k.assigned; last == nil || !slices.Equal(last.Allocs, next.Allocs) || !slices.Equal(last.Attachments, next.Attachments) {
		k.assigned = &next
		k.send(&k.down, func() {
			k.inForce = true
			k.agent.reconcile(next)
		})
	}
}
