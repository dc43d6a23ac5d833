package node

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/archive"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// meetingPatience is how long a transfer's allocation and its call wait for each other.
// An allocation whose call does not come has lost its server, and lets go of the volume.
const meetingPatience = 20 * time.Second

// transferCall passes between the goroutine that talks to the caller and the one that
// works on the volume. Neither can hold up the other's end.
type transferCall struct {
	replace bool
	input   <-chan wire.Bytes
	// left closes when the caller has gone, and output once the outcome is set.
	left    <-chan struct{}
	output  chan wire.Bytes
	summary model.TransferSummary
	err     error
}

// meeting returns the channel over which an allocation gets its call, whichever comes first.
func (n *Node) meeting(id model.AllocID) chan *transferCall {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.meetings[id] == nil {
		n.meetings[id] = make(chan *transferCall)
	}
	return n.meetings[id]
}

func (n *Node) endMeeting(id model.AllocID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.meetings, id)
}

// Transfer implements [wire.Node].
func (n *Node) Transfer(
	ctx context.Context, request wire.TransferRequest, input <-chan wire.Bytes, emit func(wire.Bytes) error,
) (none model.TransferSummary, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer n.endMeeting(request.Alloc)
	call := &transferCall{replace: request.Replace, input: input, output: make(chan wire.Bytes, archive.Backlog), left: ctx.Done()}
	select {
	case n.meeting(request.Alloc) <- call:
	case <-time.After(meetingPatience):
		return none, problem.New(problem.Unavailable, "node %s does not run the transfer's allocation", n.config.Name).Fix("Run the command again.")
	case <-ctx.Done():
		return none, ctx.Err()
	}
	for {
		select {
		case chunk, more := <-call.output:
			if !more {
				return call.summary, call.err
			}
			if err := emit(chunk); err != nil {
				return none, err
			}
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// transferRunner stands in for the tasks of an allocation that exports or imports its volume.
type transferRunner struct {
	*allocRunner
	begun, over atomic.Bool
}

func (t *transferRunner) phase() model.Phase {
	switch {
	case t.over.Load():
		return model.Complete
	case t.begun.Load():
		return model.Running
	default:
		return model.Pending
	}
}

// run returns once nothing of the volume is open any more, or when ctx ends.
func (t *transferRunner) run(ctx context.Context) {
	defer t.node.endMeeting(t.alloc.ID)
	defer t.node.changed()
	defer t.over.Store(true)
	var call *transferCall
	select {
	case call = <-t.node.meeting(t.alloc.ID):
	case <-time.After(meetingPatience):
		return
	case <-t.stopping.Done():
		return
	case <-ctx.Done():
		return
	}
	working, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer close(call.output)
		if call.summary, call.err = t.work(working, cancel, call); call.err != nil {
			call.err = problem.From(call.err).At(t.alloc.Claims[0].Volume.ID, t.node.config.Name, "")
		}
	}()
	select {
	case <-done:
	case <-call.left:
		cancel(cutOff("its caller has gone"))
	case <-t.stopping.Done():
		cancel(cutOff("its job was stopped, or its node is being drained"))
	case <-ctx.Done():
		cancel(cutOff("the node's agent is stopping"))
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func cutOff(why string) error {
	return problem.New(problem.Unavailable, "the transfer was cut off, as %s", why).Fix("Run the command again.")
}

// work names no writer, so an import leaves a new volume's owner to the archive. One
// that stays empty and root's still goes to its first writer (G9).
func (t *transferRunner) work(ctx context.Context, cancel context.CancelCauseFunc, call *transferCall) (summary model.TransferSummary, err error) {
	hold, err := t.node.volumes.Acquire(ctx, t.alloc, nil)
	if err != nil {
		return summary, context.Cause(ctx)
	}
	defer hold.End()
	lapse := cutOff("the node's lease ran out")
	defer hold.AfterLapse(func() { cancel(lapse) })()
	go func() { // It ends with ctx, which ends with the allocation's run.
		if repair := hold.Follow(ctx, 0, nil); repair != nil {
			cancel(cutOff("its mount is being repaired (" + repair.Reason + ")"))
		}
	}()
	t.begun.Store(true)
	t.node.changed()
	emit := func(chunk []byte) error {
		select {
		case call.output <- chunk:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err := emit(nil); err != nil {
		return summary, err
	}
	switch dir, _ := t.source(t.alloc.Claims[0].Name); t.group.Transfer {
	case model.PluginCheck:
		return summary, t.check(ctx, dir, emit)
	case model.Export:
		summary, err = archive.Export(dir, emit)
	case model.Import:
		summary, err = archive.Import(ctx, dir, &inflow{ctx: ctx, input: call.input}, call.replace)
	}
	if hold.Lapsed() != "" {
		return model.TransferSummary{}, lapse
	}
	summary.Notices = append(summary.Notices, hold.Notices...)
	return summary, err
}

// inflow reads an import's input, which ends only where its sender says so.
type inflow struct {
	ctx   context.Context
	input <-chan wire.Bytes
	rest  []byte
	whole bool
}

func (f *inflow) Read(p []byte) (int, error) {
	if len(f.rest) == 0 && !f.whole {
		select {
		case chunk, more := <-f.input:
			if !more {
				return 0, cutOff("its input broke off")
			}
			f.rest, f.whole = chunk, len(chunk) == 0
		case <-f.ctx.Done():
			return 0, context.Cause(f.ctx)
		}
	}
	if f.whole {
		return 0, io.EOF
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}
