package rpc

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

// Leader is a server, which may or may not lead at the moment.
type Leader interface {
	wire.Server
	Leading() bool
	// Linked is the leader's own link to a node.
	Linked(model.NodeID) (wire.Node, error)
}

// Backend is the server behind a port.
type Backend struct {
	// Name differs between the servers of a cluster.
	Name   string
	Server Leader
	Store  trust.Store
	// Servers are the addresses of all servers, in a steady order. It must not block.
	Servers   func() []string
	AddMember Seating
	// Keys gives the keyring to whoever shows a valid ticket.
	Keys func(ctx context.Context, ticket string) ([]*seal.Key, error)
}

// Seating adds a server to the store's members. What it takes and returns is the store's business.
type Seating func(ctx context.Context, self json.RawMessage) (json.RawMessage, error)

// SeatWith makes a [Seating] of the store's method.
func SeatWith[Self, Seat any](add func(context.Context, Self) (Seat, error)) Seating {
	return func(ctx context.Context, request json.RawMessage) (json.RawMessage, error) {
		var self Self
		if err := json.Unmarshal(request, &self); err != nil {
			return nil, problem.New(problem.Invalid, "cannot read the request to join: %v", err)
		}
		seat, err := add(ctx, self)
		if err != nil {
			return nil, err
		}
		return json.Marshal(seat)
	}
}

// methods is the service, with who may call what.
func (p *Port) methods() []grpc.StreamDesc {
	return []grpc.StreamDesc{
		unary(p, locateMethod, anyone, locate),
		unary(p, certifyMethod, anyone, p.certify),
		unary(p, authorityMethod, anyone, p.authority),
		unary(p, keysMethod, anyone, giveKeys),

		streaming(p, linkMethod, p.current(trust.Node), p.link),
		unary(p, reportMethod, linkedNode, inSession(p, (*session).report)),
		unary(p, beatMethod, linkedNode, inSession(p, (*session).beat)),
		unary(p, leaveMethod, linkedNode, inSession(p, (*session).leave)),
		unary(p, lookupMethod, linkedNode, inSession(p, (*session).lookup)),
		streaming(p, answerMethod, linkedNode, p.answer),

		streaming(p, relayMethod, p.current(trust.Server), relay),
		unary(p, addMemberMethod, p.current(trust.Server), addMember),
	}
}

// rule refuses a caller before anything is read from it.
type rule func(trust.Peer) error

func anyone(trust.Peer) error { return nil }

// linkedNode ignores expiry, since a link outlasts the certificate with which it began.
func linkedNode(who trust.Peer) error {
	if who.Role != trust.Node {
		return problem.New(problem.Untrusted, "only a node of this cluster may make this call")
	}
	return nil
}

func (p *Port) current(role trust.Role) rule {
	return func(who trust.Peer) error {
		if who.Role != role || !who.Current(p.keeper.Authority()) {
			return problem.New(problem.Untrusted, "the caller's certificate has expired, or does not allow this call")
		}
		return nil
	}
}

// caller is what a method is told besides its request.
type caller struct {
	*Backend
	who    trust.Peer
	stream pipe
}

// streaming describes a method that sends its own answers. Its error is the last.
func streaming[Request, Reply any](p *Port, m method[Request, Reply], allow rule, do func(context.Context, caller, Request) error) grpc.StreamDesc {
	serve := func(stream grpc.ServerStream) error {
		c := caller{Backend: p.backend.Load(), stream: stream}
		if from, ok := peer.FromContext(stream.Context()); ok {
			if known, ok := from.AuthInfo.(*knownConn); ok {
				c.who = known.who
			}
		}
		if err := allow(c.who); err != nil {
			return err
		}
		if c.Backend == nil {
			return problem.New(problem.NoQuorum, "the server is starting, and waits for the others")
		}
		var request Request
		if err := stream.RecvMsg(&request); err != nil {
			return broken(err)
		}
		return do(stream.Context(), c, request)
	}
	return grpc.StreamDesc{StreamName: string(m), ClientStreams: true, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		if err := serve(stream); err != nil {
			return stream.SendMsg(result[Reply]{Problem: problem.From(err)})
		}
		return nil
	}}
}

func unary[Request, Reply any](p *Port, m method[Request, Reply], allow rule, do func(context.Context, caller, Request) (Reply, error)) grpc.StreamDesc {
	return streaming(p, m, allow, func(ctx context.Context, c caller, request Request) error {
		reply, err := do(ctx, c, request)
		if err != nil {
			return err
		}
		return c.stream.SendMsg(result[Reply]{Value: reply})
	})
}

func locate(_ context.Context, c caller, _ nothing) (whereabouts, error) {
	return whereabouts{Name: c.Name, Leading: c.Server.Leading(), Servers: c.Servers()}, nil
}

func (p *Port) certify(ctx context.Context, c caller, a application) (trust.Chain, error) {
	return p.keeper.Certify(ctx, c.Store, c.who, a.Node, a.Secret)
}

// authority gives a joining server the means to issue its own certificates.
func (p *Port) authority(_ context.Context, _ caller, a application) (model.Authority, error) {
	authority := p.keeper.Authority()
	if err := authority.CheckSecret(a.Secret); err != nil {
		return model.Authority{}, err
	}
	return authority.Record(), nil
}

func relay(ctx context.Context, c caller, id model.NodeID) error {
	node, err := c.Server.Linked(id)
	if err != nil {
		return err
	}
	return answer(ctx, c.stream, node)
}

func addMember(ctx context.Context, c caller, self json.RawMessage) (json.RawMessage, error) {
	return c.AddMember(ctx, self)
}
