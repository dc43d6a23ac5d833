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
	broken bool
	// up and down are when the last message arrives at the leader, and at the agent.
	up, down time.Duration

	assigned *wire.Assignment
	// open are the leader's calls that have had no answer.
	open []*answer

	told              told
	reporting, served bool
}

// answer takes the outcome of a call.
type answer func(model.Reply, *problem.Problem)

// told is what the leader has been told over one link.
type told struct {
	node        *model.Node
	allocs      map[model.AllocID]progress
	attachments map[model.AttachmentID]model.AttachmentReport
}

type progress struct {
	phase    model.Phase
	released bool
}

func (k *link) send(last *time.Duration, deliver func()) {
	*last = max(*last, k.now+k.latency())
	k.after(*last-k.now, func() {
		if !k.broken {
			deliver()
		}
	})
}

// cut breaks the link. The leader notices later, and only then gives up its calls.
func (k *link) cut() {
	k.broken = true
	k.after(2*socketDelay+k.pause(), func() {
		k.server.disconnect(k)
		for _, done := range k.open {
			(*done)(model.Reply{}, problem.New(problem.PluginUnanswered, "the link broke"))
		}
	})
}

func (k *link) call(call model.Call, done answer) {
	k.open = append(k.open, &done)
	r := controllerRequest(call)
	r.link, r.issued = k, k.now
	r.done = func(reply model.Reply, failure *problem.Problem) {
		k.send(&k.up, func() {
			k.open = slices.DeleteFunc(k.open, func(other *answer) bool { return other == &done })
			done(reply, failure)
		})
	}
	k.send(&k.down, func() { k.agent.enqueue(r) })
}

// assign sends the node its assignment, if that has changed.
func (k *link) assign() {
	state := k.store.state
	next := wire.Assignment{Index: state.Index}
	for a := range state.NodeAllocs(k.agent.id) {
		if !state.Status(a.ID).Released {
			next.Allocs = append(next.Allocs, wire.AssignedAlloc{Alloc: a, Group: state.AllocGroup(a)})
		}
	}
	for at := range state.NodeAttachments(k.agent.id) {
		if at.Phase == model.Attached || at.Phase == model.Releasing {
			next.Attachments = append(next.Attachments, wire.AssignedAttachment{Attachment: at, Guard: state.Guard(at.Handle)})
		}
	}
	if last := k.assigned; last == nil || !slices.Equal(last.Allocs, next.Allocs) || !slices.Equal(last.Attachments, next.Attachments) {
		k.assigned = &next
		k.send(&k.down, func() { k.agent.reconcile(next) })
	}
}

// report sends what differs from what was told, one report at a time. The first is a
// full one, and the leader serves the link only once that is stored.
func (k *link) report() {
	if k.reporting {
		return
	}
	news := k.news()
	if news.Node == nil && news.Allocs == nil && news.Attachments == nil {
		return
	}
	k.reporting = true
	k.send(&k.up, func() {
		k.store.update(string(k.agent.id), anyTerm, func(draft *model.Draft) bool {
			k.hear(draft, news)
			return !k.broken
		}, func(bool) {
			if !k.served && !k.broken {
				k.served = true
				k.server.connect(k)
			}
			k.send(&k.down, func() {
				k.reporting = false
				k.agent.loop.poke()
			})
		})
	})
}

func (k *link) news() (news wire.Report) {
	now := told{k.agent.describe(), map[model.AllocID]progress{}, map[model.AttachmentID]model.AttachmentReport{}}
	if k.told.node == nil || !slices.EqualFunc(k.told.node.Plugins, now.node.Plugins, func(a, b model.PluginInstance) bool {
		return a.Alloc == b.Alloc && a.Healthy() == b.Healthy() && a.Since.Equal(b.Since)
	}) {
		news.Node = now.node
	}
	for _, r := range k.agent.runners {
		id := r.alloc.ID
		if now.allocs[id] = (progress{r.phase, r.released}); now.allocs[id] != k.told.allocs[id] {
			news.Allocs = append(news.Allocs, r.status())
		}
	}
	for _, report := range k.agent.attachmentReports() {
		if now.attachments[report.ID] = report; report != k.told.attachments[report.ID] {
			news.Attachments = append(news.Attachments, report)
		}
	}
	k.told = now
	return news
}

func (k *link) hear(draft *model.Draft, report wire.Report) {
	if report.Node != nil {
		draft.Put(new(*report.Node))
	}
	for _, status := range report.Allocs {
		if draft.Alloc(status.ID) != nil && !draft.Status(status.ID).Released {
			draft.Put(new(*status))
		}
	}
	for _, heard := range report.Attachments {
		k.decide.hear(draft, k.agent.id, heard)
	}
}
