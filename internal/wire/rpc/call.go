package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// nodeCall names a method of a node. While it runs, items of In stream to the node, and
// items of Out from it.
type nodeCall[Request, In, Out, Reply any] string

// opener returns a new stream to a node, which ends with ctx.
type opener func(ctx context.Context) (pipe, error)

func sendFrame[T any](p pipe, f frame, body T) (err error) {
	if raw, _ := any(body).(wire.Bytes); len(raw) > 0 {
		f.raw = raw
	} else if f.Body, err = json.Marshal(body); err != nil {
		return fmt.Errorf("encode a message: %w", err)
	}
	if err := p.SendMsg(result[frame]{Value: f}); err != nil {
		return broken(err)
	}
	return nil
}

func bodyOf[T any](f frame) (body T, err error) {
	if raw, ok := any(&body).(*wire.Bytes); ok && f.raw != nil {
		*raw = f.raw
		return body, nil
	}
	if err := json.Unmarshal(f.Body, &body); err != nil {
		return body, broken(err)
	}
	return body, nil
}

// call makes the call. Either of input and emit may be nil.
func (c nodeCall[Request, In, Out, Reply]) call(
	ctx context.Context, open opener, request Request, input <-chan In, emit func(Out) error,
) (reply Reply, err error) {
	callCtx, cancel := context.WithCancel(ctx)
	var feeder sync.WaitGroup
	defer feeder.Wait()
	defer cancel()
	stream, err := open(callCtx)
	if err != nil {
		return reply, cmp.Or(ctx.Err(), err)
	}
	// A stream that takes nothing has ended, and the read says why.
	if err := sendFrame(stream, frame{Method: string(c)}, request); err != nil && !problem.Is(err, problem.Unavailable) {
		return reply, err
	}
	if input != nil {
		feeder.Go(func() { feed(callCtx, stream, input) })
	}
	for {
		f, err := receive[frame](stream)
		if err != nil {
			return reply, cmp.Or(ctx.Err(), err)
		}
		if f.Last {
			return bodyOf[Reply](f)
		}
		item, err := bodyOf[Out](f)
		if err == nil && emit != nil {
			err = emit(item)
		}
		if err != nil {
			return reply, err
		}
	}
}

func feed[In any](ctx context.Context, stream pipe, input <-chan In) {
	for {
		select {
		case item, more := <-input:
			if sendFrame(stream, frame{Last: !more}, item) != nil || !more {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// nodeHandler is the node's side of a call.
type nodeHandler struct {
	name  string
	serve func(ctx context.Context, node wire.Node, request frame, stream pipe) error
}

// handler makes a handler of do, whose input closes when the caller's does or the call ends.
func (c nodeCall[Request, In, Out, Reply]) handler(
	do func(ctx context.Context, node wire.Node, request Request, input <-chan In, emit func(Out) error) (Reply, error),
) nodeHandler {
	return nodeHandler{name: string(c), serve: func(ctx context.Context, node wire.Node, first frame, stream pipe) error {
		request, err := bodyOf[Request](first)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		input := make(chan In)
		// The reader ends with the stream, which outlasts this function.
		go func() { defer cancel(); drain(ctx, stream, input) }()
		reply, err := do(ctx, node, request, input, func(item Out) error { return sendFrame(stream, frame{}, item) })
		switch {
		case ctx.Err() != nil:
			// The failure of a call that was cut off is no answer.
			return nil
		case err != nil:
			return err
		}
		return sendFrame(stream, frame{Last: true}, reply)
	}}
}

func plainHandler[Request, Reply any](
	c nodeCall[Request, nothing, nothing, Reply], do func(wire.Node, context.Context, Request) (Reply, error),
) nodeHandler {
	return c.handler(func(ctx context.Context, node wire.Node, request Request, _ <-chan nothing, _ func(nothing) error) (Reply, error) {
		return do(node, ctx, request)
	})
}

// drain passes the caller's items on, and returns when the caller has gone.
func drain[In any](ctx context.Context, stream pipe, input chan<- In) {
	end := sync.OnceFunc(func() { close(input) })
	defer end()
	for {
		f, err := receive[frame](stream)
		if err != nil {
			return
		}
		if f.Last {
			end()
			_, _ = receive[frame](stream) // Nothing follows but the stream's end.
			return
		}
		item, err := bodyOf[In](f)
		if err != nil {
			return
		}
		select {
		case input <- item:
		case <-ctx.Done():
			return
		}
	}
}

// answer serves the one call that the stream carries. The error is for the caller.
func answer(ctx context.Context, stream pipe, node wire.Node) error {
	first, err := receive[frame](stream)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(nodeHandlers, func(h nodeHandler) bool { return h.name == first.Method })
	if i < 0 {
		return problem.New(problem.Unavailable, "this version of Berth has no call %q", first.Method).Fix("Upgrade the node's agent.")
	}
	return nodeHandlers[i].serve(ctx, node, first, stream)
}
