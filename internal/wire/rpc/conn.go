package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
)

const (
	connectTimeout = time.Second
	// clientPingAfter is the least that gRPC allows. A node's beats notice a dead link sooner.
	clientPingAfter = 10 * time.Second
)

// conn is one connection to one server. Once broken, it stays so.
type conn struct {
	grpc *grpc.ClientConn
	raw  net.Conn
}

// dial shakes hands itself, since gRPC would turn the cause of a refusal into text.
func dial(ctx context.Context, addr string, config *tls.Config) (*conn, error) {
	raw, err := (&net.Dialer{Timeout: dialTimeout(addr)}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.NextProtos = []string{http2}
	secured := tls.Client(raw, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = raw.Close() // The handshake's error says more.
		return nil, err
	}
	var taken atomic.Bool
	client, err := grpc.NewClient("passthrough:///"+config.ServerName,
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if taken.Swap(true) {
				return nil, net.ErrClosed
			}
			return secured, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry(), grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: clientPingAfter, Timeout: pingTimeout}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxMessage)),
	)
	if err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	return &conn{grpc: client, raw: raw}, nil
}

// dialTimeout is short, so that an address that comes back is soon tried afresh. A name
// also needs time for its resolver.
func dialTimeout(addr string) time.Duration {
	if _, err := netip.ParseAddrPort(addr); err != nil {
		return probeTimeout
	}
	return connectTimeout
}

// close does not wait for a peer that has stopped reading.
func (c *conn) close() {
	_, _ = c.raw.Close(), c.grpc.Close() // They fail only when already closed.
}
