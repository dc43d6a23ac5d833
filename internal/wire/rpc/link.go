package rpc

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// link is the node's end of a link. It owns its connection.
type link struct {
	conn   *conn
	orders pipe
	first  order

	ended chan struct{}
	cause error
}

// openLink says hello. Once it has succeeded, the link lasts until the connection is closed.
func openLink(ctx context.Context, c *conn, hello wire.Hello) (*link, error) {
	abort := context.AfterFunc(ctx, c.close)
	l := &link{conn: c, ended: make(chan struct{})}
	var err error
	if l.orders, err = linkMethod.open(context.WithoutCancel(ctx), c, greeting{Hello: hello, Patches: true}); err == nil {
		l.first, err = receive[order](l.orders)
	}
	if !abort() {
		return nil, broken(ctx.Err())
	}
	return l, err
}

// run follows the leader's orders until ctx ends or the link breaks.
func (l *link) run(ctx context.Context, node wire.Node, learn func([]string)) {
	defer close(l.ended)
	working, cancel := context.WithCancel(ctx)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	calls.Go(func() { <-working.Done(); l.conn.close() })
	var assignment wire.Assignment
	for next := l.first; ; {
		if next.Assignment != nil {
			if assignment, l.cause = next.Patch.complete(assignment, *next.Assignment); l.cause != nil {
				return
			}
			node.Assign(assignment)
		}
		if id := next.Call; id != 0 {
			calls.Go(func() { l.answer(working, id, node) })
		}
		if servers := next.Servers; servers != nil {
			// A slow disk must not hold up the orders.
			calls.Go(func() { learn(servers) })
		}
		var err error
		if next, err = receive[order](l.orders); err != nil {
			l.cause = cmp.Or(context.Cause(ctx), err)
			return
		}
	}
}

// answer leaves it to the leader to end the stream, since ending it here could drop the reply.
func (l *link) answer(ctx context.Context, id callID, node wire.Node) {
	stream, err := answerMethod.open(ctx, l.conn, onLink[callID]{Link: l.first.Link, Body: id})
	if err != nil {
		return
	}
	if err := answer(ctx, stream, node); err != nil {
		_ = stream.SendMsg(result[frame]{Problem: problem.From(err)}) // The leader sees a broken stream for itself.
	}
}

// Report implements [wire.Link].
func (l *link) Report(ctx context.Context, report wire.Report) error {
	_, err := reportMethod.call(ctx, l.conn, onLink[wire.Report]{Link: l.first.Link, Body: report})
	return err
}

// Beat implements [wire.Link].
func (l *link) Beat(ctx context.Context) (time.Duration, error) {
	return beatMethod.call(ctx, l.conn, onLink[nothing]{Link: l.first.Link})
}

// Leave implements [wire.Link].
func (l *link) Leave(ctx context.Context) (time.Duration, error) {
	return leaveMethod.call(ctx, l.conn, onLink[nothing]{Link: l.first.Link})
}

// Lookup implements [wire.Link].
func (l *link) Lookup(ctx context.Context, query wire.Query) (wire.Found, error) {
	return lookupMethod.call(ctx, l.conn, onLink[wire.Query]{Link: l.first.Link, Body: query})
}

// Wait implements [wire.Link].
func (l *link) Wait() error {
	<-l.ended
	return l.cause
}
