package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/berth-project/berth/internal/wire/trust"
)

const (
	handshakeTimeout = 10 * time.Second
	acceptPause      = 100 * time.Millisecond
	// A connection that has been silent for pingAfter, and then for pingTimeout, is dead.
	pingAfter   = 2 * time.Second
	pingTimeout = 5 * time.Second

	// Whoever has no certificate gets little memory, and not for long.
	strangerMessage = 16 << 10
	strangerStreams = 8
	strangerAge     = time.Minute
)

// Port is a server's rpc port. It serves etcd's peers and its [Backend] as each becomes ready.
type Port struct {
	keeper  *trust.Keeper
	log     *slog.Logger
	backend atomic.Pointer[Backend]
	peers   atomic.Pointer[http.Handler]

	mu       sync.Mutex
	sessions map[linkID]*session
}

// NewPort returns a port that shows the keeper's certificate.
func NewPort(keeper *trust.Keeper, log *slog.Logger) *Port {
	return &Port{keeper: keeper, log: log, sessions: map[linkID]*session{}}
}

// ServePeers gives etcd's handler the requests of other servers.
func (p *Port) ServePeers(handler http.Handler) { p.peers.Store(&handler) }

// Open begins to answer calls.
func (p *Port) Open(backend Backend) { p.backend.Store(&backend) }

// Serve takes connections until ctx ends, and then closes them and the listener.
func (p *Port) Serve(ctx context.Context, listener net.Listener) {
	members := p.grpcServer(grpc.MaxRecvMsgSize(maxMessage), grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}))
	strangers := p.grpcServer(grpc.MaxRecvMsgSize(strangerMessage), grpc.MaxConcurrentStreams(strangerStreams),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: strangerAge, MaxConnectionAgeGrace: handshakeTimeout}))
	peers := &http.Server{
		Handler: http.HandlerFunc(p.servePeer), ReadHeaderTimeout: handshakeTimeout, IdleTimeout: strangerAge,
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
	}
	to := queues{newQueue(listener.Addr()), newQueue(listener.Addr()), newQueue(listener.Addr())}
	var running sync.WaitGroup
	defer running.Wait()
	// Each of these fails only once it is stopped.
	running.Go(func() { _ = members.Serve(to.members) })
	running.Go(func() { _ = strangers.Serve(to.strangers) })
	running.Go(func() { _ = peers.Serve(to.peers) })
	reviewing, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { p.keepReviewing(reviewing) })
	defer members.Stop()
	defer strangers.Stop()
	defer peers.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })() // Accept then fails.
	for {
		raw, err := listener.Accept()
		switch {
		case err == nil:
			running.Go(func() { p.sort(ctx, raw, to) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			p.log.Warn("cannot accept a connection", "error", err)
			pause(ctx, acceptPause)
		}
	}
}

func (p *Port) grpcServer(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options,
		grpc.Creds(shaken{insecure.NewCredentials()}), grpc.ForceServerCodecV2(codec{}), grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(pingTimeout), grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		// TLS has a buffer for reading already.
		grpc.ReadBufferSize(0),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter}),
	)...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: p.methods()}, nil)
	return server
}

type queues struct{ members, strangers, peers *queue }

// sort shakes hands, and passes the connection to whoever serves its kind.
func (p *Port) sort(ctx context.Context, raw net.Conn, to queues) {
	secured := tls.Server(raw, &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{http2, "http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.keeper.Certificate(), nil },
		// The handshake proves the key, and Identify judges the certificate.
		ClientAuth: tls.RequestClientCert,
	})
	shaking, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	err := secured.HandshakeContext(shaking)
	if err == nil {
		state, authority := secured.ConnectionState(), p.keeper.Authority()
		switch who := authority.Identify(state.PeerCertificates); {
		case state.NegotiatedProtocol == http2 && who.Current(authority):
			err = to.members.put(ctx, &knownConn{secured, who})
		case state.NegotiatedProtocol == http2:
			err = to.strangers.put(ctx, &knownConn{secured, who})
		case who.Role == trust.Server && who.Current(authority):
			err = to.peers.put(ctx, secured)
		default:
			err = errors.New("only a server with a current certificate may speak to etcd")
		}
	}
	if err != nil {
		p.log.Debug("refused a connection", "from", raw.RemoteAddr(), "error", err)
		_ = raw.Close() // Nothing is owed to it.
	}
}

func (p *Port) servePeer(w http.ResponseWriter, r *http.Request) {
	if handler := p.peers.Load(); handler != nil {
		(*handler).ServeHTTP(w, r)
	} else {
		http.Error(w, "no etcd member runs here", http.StatusServiceUnavailable)
	}
}

// knownConn is a connection after its handshake. It is also gRPC's record of the caller.
type knownConn struct {
	net.Conn
	who trust.Peer
}

func (*knownConn) AuthType() string { return "tls" }

// shaken tells gRPC of the handshake that has already taken place.
type shaken struct {
	credentials.TransportCredentials
}

func (shaken) ServerHandshake(c net.Conn) (net.Conn, credentials.AuthInfo, error) {
	known, ok := c.(*knownConn)
	if !ok {
		return nil, nil, errors.New("the connection has had no handshake")
	}
	return c, known, nil
}

// queue is a listener that is handed its connections.
type queue struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newQueue(addr net.Addr) *queue {
	return &queue{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *queue) put(ctx context.Context, c net.Conn) error {
	select {
	case q.conns <- c:
		return nil
	case <-q.closed:
		return net.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case c := <-q.conns:
		return c, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *queue) Addr() net.Addr { return q.addr }

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
