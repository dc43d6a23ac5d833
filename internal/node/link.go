package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/node/lease"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

const (
	beatPause = time.Second
	// A link whose beat has had no answer for beatPatience is given up for a new one.
	beatPatience  = 3 * time.Second
	helloPatience = 30 * time.Second
	relinkPause   = 250 * time.Millisecond
)

var errNotLinked = errors.New("the node has not reached the servers yet")

// Linked says why the node has no link to the servers, or returns nil.
func (n *Node) Linked() error {
	if why := n.unlinked.Load(); why != nil {
		return *why
	}
	return nil
}

// stayLinked returns when ctx ends, or with the cause if the servers will not have this agent at all.
func (n *Node) stayLinked(ctx context.Context, server wire.Server) error {
	var logged time.Time
	for ever := false; ; {
		linked, err := n.link(ctx, server)
		ever = ever || linked
		switch {
		case closed(ctx.Done()):
			return nil
		case !ever && (problem.Is(err, problem.Untrusted) || problem.Is(err, problem.NodeCloned)):
			return err
		case linked || time.Since(logged) > longestPause:
			n.config.Log.Warn("no link to the servers; tasks carry on", "error", err)
			logged = time.Now()
		}
		n.unlinked.Store(&err)
		select {
		case <-time.After(relinkPause):
		case <-ctx.Done():
			return nil
		}
	}
}

// session is the node as one link sees it.
type session struct {
	*Node
	// inForce is set once an assignment of this link has been acted on.
	inForce atomic.Bool
	// firstInForce brings the next beat forward, since that may revive the lease.
	firstInForce chan struct{}
}

func (s *session) markInForce() {
	if !s.inForce.Swap(true) {
		s.firstInForce <- struct{}{}
	}
}

// delivery is an assignment on its way to the node's loop.
type delivery struct {
	wire.Assignment
	over *session
}

// Assign implements [wire.Node].
func (s *session) Assign(assignment wire.Assignment) {
	for {
		select {
		case s.inbox <- delivery{assignment, s}:
			return
		case <-s.inbox:
		}
	}
}

// link is one connection. It begins with a full report, so that the servers never act on
// what the node said before, and outlasts ctx for as long as it takes to leave.
func (n *Node) link(ctx context.Context, server wire.Server) (linked bool, _ error) {
	alive, cut := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cut(nil)
	var told reported
	s, hello := &session{Node: n, firstInForce: make(chan struct{}, 1)}, wire.Hello{Report: n.news(&told), Mounted: n.volumes.Mounted()}
	impatience := time.AfterFunc(helloPatience, func() { cut(errors.New("the servers did not answer")) })
	unwatch := context.AfterFunc(ctx, func() { cut(nil) })
	link, err := server.Link(alive, hello, s)
	impatience.Stop()
	unwatch()
	if err != nil {
		return false, err
	}
	if n.unlinked.Swap(nil) != &errNotLinked {
		n.config.Log.Info("linked to the servers")
	}
	n.uplink.set(link)
	defer n.uplink.set(nil)
	var running sync.WaitGroup
	running.Go(func() { cut(errors.Join(link.Wait(), errors.New("the link ended"))) })
	running.Go(func() { cut(n.keepReporting(alive, link, &told)) })
	cut(s.keepBeating(ctx, alive, link))
	running.Wait()
	return true, context.Cause(alive)
}

// keepBeating renews the node's lease until the link fails, or says goodbye when ctx ends.
func (s *session) keepBeating(ctx, alive context.Context, link wire.Link) error {
	for {
		if err := s.beat(alive, link.Beat); err != nil {
			return err
		}
		select {
		case <-s.firstInForce:
		case <-time.After(beatPause):
		case <-alive.Done():
			return nil
		case <-ctx.Done():
			if err := s.beat(alive, link.Leave); err != nil {
				s.config.Log.Warn("the servers were not told that this stop is clean, and may call the node down", "error", err)
			}
			return ctx.Err()
		}
	}
}

// beat renews the lease. One that has run out may have cost the node its volumes, so it is
// revived only once the node knows what it should have now.
func (s *session) beat(ctx context.Context, ask func(context.Context) (time.Duration, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, beatPatience, errors.New("the leader did not answer"))
	defer cancel()
	sent := lease.Now()
	granted, err := ask(ctx)
	if err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	s.lease.Renew(sent, granted, s.inForce.Load())
	return nil
}
