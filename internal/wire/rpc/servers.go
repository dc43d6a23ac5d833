package rpc

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

// FetchAuthority is the first step of a server that joins. It may be repeated.
func FetchAuthority(ctx context.Context, servers []string, token trust.Token) (*trust.Authority, error) {
	s := &search[model.Authority]{cluster: token.Cluster, byToken: true, own: new(tls.Certificate), configured: servers}
	record, err := request(ctx, s, authorityMethod, application{Secret: token.Secret})
	if err != nil {
		return nil, err
	}
	return trust.ParseAuthority(record)
}

// AddMember is the second step: it asks the leader's [Seating] for a seat.
func AddMember[Seat, Self any](ctx context.Context, servers []string, keeper *trust.Keeper, self Self) (seat Seat, err error) {
	body, err := json.Marshal(self)
	if err != nil {
		return seat, fmt.Errorf("encode the request to join: %w", err)
	}
	s := &search[json.RawMessage]{cluster: keeper.Authority().Cluster(), own: keeper.Certificate(), configured: servers}
	if body, err = request(ctx, s, addMemberMethod, body); err != nil {
		return seat, err
	}
	if err := json.Unmarshal(body, &seat); err != nil {
		return seat, fmt.Errorf("read the leader's answer to the request to join: %w", err)
	}
	return seat, nil
}

// Relay reaches a node through the leader, with a connection for each call. Only the
// leader assigns, so Assign does nothing.
func (p *Port) Relay(id model.NodeID) wire.Node {
	return remoteNode{assign: func(wire.Assignment) {}, open: func(ctx context.Context) (pipe, error) {
		s := &search[nothing]{
			cluster: p.keeper.Authority().Cluster(), own: p.keeper.Certificate(), learnt: p.backend.Load().Servers(),
			try: func(context.Context, *conn) (nothing, error) { return nothing{}, nil },
		}
		_, c, err := s.run(ctx)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, c.close)
		return relayMethod.open(ctx, c, id)
	}}
}
