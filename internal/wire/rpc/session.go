package rpc

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

// reviewEvery is how soon a link shows a change of the servers, or of the node's identity.
const reviewEvery = 500 * time.Millisecond

// session is the leader's end of a link.
type session struct {
	who  trust.Peer
	link wire.Link
	// ended closes with the link.
	ended <-chan struct{}
	// assignment holds the latest one that is not sent yet.
	assignment chan wire.Assignment
	calls      chan callID
	// review says that the servers or the node's identity may have changed.
	review chan struct{}
	// servers are those that the node was last told of.
	servers atomic.Pointer[[]string]

	mu       sync.Mutex
	lastCall callID
	waiting  map[callID]*pendingCall
}

// pendingCall waits for the node to open its stream.
type pendingCall struct {
	stream chan pipe
	over   <-chan struct{}
}

func errNoLink() error {
	return brokenError{problem.New(problem.Unavailable, "the node's link has ended")}
}

func (p *Port) link(ctx context.Context, c caller, hello greeting) error {
	if hello.Report.Node == nil {
		return problem.New(problem.Invalid, "the hello names no node")
	}
	if err := ownReport(c.who, hello.Report); err != nil {
		return err
	}
	if !c.Server.Leading() {
		return problem.New(problem.NotLeader, "server %s does not lead", c.Name)
	}
	if err := stillKnown(c); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{
		who: c.who, ended: ctx.Done(), assignment: make(chan wire.Assignment, 1),
		calls: make(chan callID), review: make(chan struct{}, 1), waiting: map[callID]*pendingCall{},
	}
	var err error
	if s.link, err = c.Server.Link(ctx, hello.Hello, remoteNode{open: s.open, assign: s.assign}); err != nil {
		return err
	}
	id := linkID(rand.Text())
	p.mu.Lock()
	p.sessions[id] = s
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.sessions, id)
	}()
	cause := make(chan error, 1)
	go func() { defer cancel(); cause <- s.link.Wait() }()
	refusal := s.send(c, id, hello.Patches)
	cancel()
	return cmp.Or(refusal, <-cause)
}

func ownReport(who trust.Peer, report wire.Report) error {
	if report.Node != nil && report.Node.ID != who.Node {
		return problem.New(problem.Untrusted, "node %s may not speak for node %s", who.Node, report.Node.ID)
	}
	return nil
}

// stillKnown refuses the certificate of a node that has been purged.
func stillKnown(c caller) error {
	if state, _ := c.Store.Watch(); !c.who.Holds(state, c.who.Node) {
		return problem.New(problem.Untrusted, "the cluster does not know node %s by this key", c.who.Node).Fix(trust.CopyToken)
	}
	return nil
}

// keepReviewing looks on behalf of all sessions, so that a thousand idle ones need not wake.
func (p *Port) keepReviewing(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx, reviewEvery) {
		p.mu.Lock()
		sessions := slices.Collect(maps.Values(p.sessions))
		p.mu.Unlock()
		if len(sessions) == 0 {
			continue
		}
		backend := p.backend.Load() // Only a session shows that there is one.
		servers := backend.Servers()
		for _, s := range sessions {
			if told := s.servers.Load(); told == nil || !slices.Equal(*told, servers) || stillKnown(caller{Backend: backend, who: s.who}) != nil {
				select {
				case s.review <- struct{}{}:
				default:
				}
			}
		}
	}
}

// send writes the link's orders until it ends, or must end.
func (s *session) send(c caller, id linkID, patches bool) error {
	s.servers.Store(new(c.Servers()))
	var last wire.Assignment
	for next := (order{Link: id, Servers: *s.servers.Load()}); ; {
		if err := c.stream.SendMsg(result[order]{Value: next}); err != nil {
			return broken(err)
		}
		for next = (order{}); next.Assignment == nil && next.Call == 0 && next.Servers == nil; {
			select {
			case assignment := <-s.assignment:
				sent := assignment
				if patches {
					sent, next.Patch = shorten(last, assignment)
				}
				next.Assignment, last = &sent, assignment
			case next.Call = <-s.calls:
			case <-s.review:
				if err := stillKnown(c); err != nil {
					return err
				}
				if now := c.Servers(); !slices.Equal(now, *s.servers.Swap(&now)) {
					next.Servers = now
				}
			case <-s.ended:
				return nil
			}
		}
	}
}

func (s *session) assign(assignment wire.Assignment) {
	for {
		select {
		case s.assignment <- assignment:
			return
		default:
		}
		select {
		case <-s.assignment:
		default:
		}
	}
}

// open asks the node for a stream.
func (s *session) open(ctx context.Context) (pipe, error) {
	call := &pendingCall{stream: make(chan pipe, 1), over: ctx.Done()}
	s.mu.Lock()
	s.lastCall++
	id := s.lastCall
	s.waiting[id] = call
	s.mu.Unlock()
	defer s.take(id)
	for ask := s.calls; ; {
		select {
		case ask <- id:
			ask = nil
		case stream := <-call.stream:
			return stream, nil
		case <-s.ended:
			return nil, errNoLink()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *session) take(id callID) *pendingCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.waiting[id]
	delete(s.waiting, id)
	return call
}

// session finds a link, but only for the node that has made it.
func (p *Port) session(who trust.Peer, id linkID) (*session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch s := p.sessions[id]; {
	case s == nil:
		return nil, errNoLink()
	case s.who.Node != who.Node:
		return nil, problem.New(problem.Untrusted, "the link is not that of node %s", who.Node)
	default:
		return s, nil
	}
}

// answer lends the node's stream to the call that waits for it. Returning ends the stream.
func (p *Port) answer(ctx context.Context, c caller, request onLink[callID]) error {
	s, err := p.session(c.who, request.Link)
	if err != nil {
		return err
	}
	call := s.take(request.Body)
	if call == nil {
		return problem.New(problem.NotFound, "nobody waits for this answer")
	}
	call.stream <- c.stream
	select {
	case <-call.over:
	case <-s.ended:
	case <-ctx.Done():
	}
	return nil
}

func inSession[Request, Reply any](
	p *Port, do func(*session, context.Context, Request) (Reply, error),
) func(context.Context, caller, onLink[Request]) (Reply, error) {
	return func(ctx context.Context, c caller, request onLink[Request]) (reply Reply, err error) {
		s, err := p.session(c.who, request.Link)
		if err != nil {
			return reply, err
		}
		return do(s, ctx, request.Body)
	}
}

func (s *session) report(ctx context.Context, report wire.Report) (nothing, error) {
	if err := ownReport(s.who, report); err != nil {
		return nothing{}, err
	}
	return nothing{}, s.link.Report(ctx, report)
}

func (s *session) lookup(ctx context.Context, query wire.Query) (wire.Found, error) {
	return s.link.Lookup(ctx, query)
}

func (s *session) beat(ctx context.Context, _ nothing) (time.Duration, error) {
	return s.link.Beat(ctx)
}

func (s *session) leave(ctx context.Context, _ nothing) (time.Duration, error) {
	return s.link.Leave(ctx)
}
