package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/store"
)

const (
	// roundPause is how often the leader makes sure of its term, and looks for silent nodes.
	roundPause = time.Second
	// A link that has been silent for deadLink is cut, so that its calls go elsewhere.
	deadLink = 5 * time.Second
	// After a gap of outage between two rounds, the nodes' silence may be the leader's own.
	outage = 5 * time.Second
)

// office is what a server knows only while it leads.
type office struct {
	*Server
	term *store.Term
	life context.Context //nolint:containedctx // It ends with the term.
	turns

	mu      sync.Mutex
	contact *presence.Contact
	// confirmed is a moment at which no later term had begun.
	confirmed time.Time
	links     map[model.NodeID]*link
	// linkedNow is the keys of links, or nil. It is shared, and so replaced and never changed.
	linkedNow map[model.NodeID]bool
	// relinked is closed and replaced whenever links changes.
	relinked chan struct{}
}

func (s *Server) lead(ctx context.Context, term *store.Term) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o := &office{
		Server: s, term: term, life: ctx, contact: presence.NewContact(s.config.DownAfter, time.Now()),
		links: map[model.NodeID]*link{}, relinked: make(chan struct{}), turns: turns{queues: map[model.NodeID]*turnQueue{}},
	}
	if err := o.confirm(ctx); err != nil {
		s.trouble(ctx, "cannot take office", err)
		return
	}
	s.log.Info("this server leads")
	s.takeOffice(o)
	defer s.takeOffice(nil)
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){o.watchNodes, o.schedule, o.launch, o.collect, o.control, o.audit} {
		loops.Go(func() { defer cancel(); loop(ctx) })
	}
	loops.Wait()
}

func (o *office) confirm(ctx context.Context) error {
	asked := time.Now()
	if err := o.term.Confirm(ctx); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.confirmed) > outage {
		o.contact.Since = time.Now()
	}
	o.confirmed = asked
	return nil
}

// watchNodes stores what follows from the nodes' silence.
func (o *office) watchNodes(ctx context.Context) {
	for {
		wake := time.Now().Add(roundPause)
		err := o.confirm(ctx)
		if errors.Is(err, store.ErrDeposed) {
			return
		}
		if err == nil {
			draft, due := o.judgeSilence()
			if _, leading := o.commit(ctx, draft, due); !leading {
				return
			}
			if wake = model.Earliest(wake, due); !draft.Empty() {
				wake = model.Earliest(wake, time.Now().Add(roundPause/20))
			}
		}
		select {
		case <-alarm(wake):
		case <-ctx.Done():
			return
		}
	}
}

func (o *office) judgeSilence() (draft *model.Draft, wake time.Time) {
	before := o.State()
	draft = model.NewDraft(before)
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if now.Sub(o.confirmed) > outage {
		return draft, now
	}
	for id, l := range o.links {
		if o.contact.Silence(id, now) > deadLink {
			l.cut(errors.New("the node fell silent"))
		}
	}
	wake = presence.Plan(draft, o.contact, now)
	for absence := range draft.Absences() {
		if absence.Down && !before.Down(absence.Node) {
			o.log.Warn("a node is down", "node", draft.NodeName(absence.Node))
		}
	}
	return draft, wake
}

// hear notes that the node lives, and returns how long ago the term was last known to hold.
// A lease is that much shorter, since a successor counts from the start of its own term.
func (o *office) hear(id model.NodeID) (doubt time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.contact.Heard[id] = time.Now()
	return time.Since(o.confirmed)
}

// linked returns the nodes that have a link, and a channel that closes when those change.
func (o *office) linked() (map[model.NodeID]bool, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.linkedNow == nil {
		o.linkedNow = make(map[model.NodeID]bool, len(o.links))
		for id := range o.links {
			o.linkedNow[id] = true
		}
	}
	return o.linkedNow, o.relinked
}

func (o *office) linkOf(id model.NodeID) *link {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.links[id]
}

// relink replaces one link of a node with another. Either may be nil.
func (o *office) relink(id model.NodeID, was, is *link) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case is != nil:
		o.links[id] = is
	case o.links[id] == was:
		delete(o.links, id)
	}
	close(o.relinked)
	o.linkedNow, o.relinked = nil, make(chan struct{})
}
