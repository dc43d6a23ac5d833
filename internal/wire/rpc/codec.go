// Package rpc carries package wire between machines: gRPC with JSON messages, over TLS
// from the cluster's own authority. A node only dials. What the servers ask of it
// travels back over its connection, each call in a stream of its own.
package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/problem"
)

const (
	serviceName = "berth.v1.Cluster"
	// http2 is gRPC's name in ALPN. etcd's peers do not offer it.
	http2 = "h2"

	maxMessage = 64 << 20
	// A stream's window bounds what a slow reader leaves in memory. The connection's
	// window opens whether or not anybody reads, so no stream holds up another.
	streamWindow     = 1 << 20
	connectionWindow = 4 << 20
)

// codec writes JSON or, for a frame of raw bytes, rawMark and those bytes.
type codec struct{}

// rawMark begins no JSON text.
const rawMark = 0

func (codec) Name() string { return "json" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	if r, ok := v.(result[frame]); ok && r.Value.raw != nil {
		// gRPC sends after the caller has taken its bytes back.
		return mem.BufferSlice{mem.SliceBuffer{rawMark}, mem.Copy(r.Value.raw, mem.DefaultBufferPool())}, nil
	}
	data, err := json.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (codec) Unmarshal(message mem.BufferSlice, v any) error {
	data := message.Materialize()
	if r, ok := v.(*result[frame]); ok && len(data) > 0 && data[0] == rawMark {
		r.Value.raw = data[1:]
		return nil
	}
	return json.Unmarshal(data, v)
}

type nothing struct{}

// result is a message that may be a refusal. gRPC's own errors only ever mean that the
// transport has failed.
type result[T any] struct {
	Value   T                `json:",omitzero"`
	Problem *problem.Problem `json:",omitempty"`
}

// pipe is either end of a stream.
type pipe interface {
	SendMsg(any) error
	RecvMsg(any) error
}

func receive[T any](p pipe) (T, error) {
	var r result[T]
	if err := p.RecvMsg(&r); err != nil {
		return r.Value, broken(err)
	}
	if r.Problem != nil {
		return r.Value, r.Problem
	}
	return r.Value, nil
}

// brokenError is a failure of the transport, after which a call's outcome is unknown.
type brokenError struct{ *problem.Problem }

func (e brokenError) Unwrap() error { return e.Problem }

func broken(err error) error {
	return brokenError{problem.New(problem.Unavailable, "the connection broke: %s", status.Convert(err).Message())}
}

// method names a stream, and types its first message and the answers.
type method[Request, Reply any] string

// open starts the stream, which lasts until ctx ends.
func (m method[Request, Reply]) open(ctx context.Context, c *conn, request Request) (pipe, error) {
	desc := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	stream, err := c.grpc.NewStream(ctx, desc, fmt.Sprintf("/%s/%s", serviceName, m))
	if err == nil {
		err = stream.SendMsg(request)
	}
	// EOF means that the server has ended the stream, and the next read says why.
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, broken(err)
	}
	return stream, nil
}

// call returns the first answer.
func (m method[Request, Reply]) call(ctx context.Context, c *conn, request Request) (reply Reply, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := m.open(ctx, c, request)
	if err != nil {
		return reply, err
	}
	return receive[Reply](stream)
}
