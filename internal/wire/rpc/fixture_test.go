package rpc

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

const patience, tick = time.Minute, 5 * time.Millisecond

var quiet = slog.New(slog.DiscardHandler)

// cluster is one real server, with its store, behind a port on loopback.
type cluster struct {
	t      *testing.T
	addr   string
	files  trust.Files
	store  *store.Store
	server *server.Server
	keeper *trust.Keeper
	port   *Port
}

func background(t *testing.T, run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(t.Context()) })
	t.Cleanup(running.Wait)
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
}

func newCluster(t *testing.T, ttl time.Duration) *cluster {
	listener := listen(t)
	c := &cluster{t: t, addr: listener.Addr().String(), files: trust.ServerFiles(t.TempDir())}
	authority, err := trust.NewAuthority()
	require.NoError(t, err)
	c.keeper, err = trust.NewKeeper(c.files, authority, ttl)
	require.NoError(t, err)
	c.store, err = store.OpenEmbedded(t.Context(), store.Embedded{Dir: t.TempDir()}, quiet)
	require.NoError(t, err)
	t.Cleanup(c.store.Close)
	authority, err = trust.Establish(t.Context(), c.store, authority)
	require.NoError(t, err)
	require.NoError(t, c.keeper.Adopt(authority))
	c.server = server.New(c.store, server.Config{Name: "server", Log: quiet, DownAfter: time.Hour})
	c.port = NewPort(c.keeper, quiet)
	c.port.ServePeers(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	c.port.Open(Backend{Name: "server", Server: c.server, Store: c.store, Servers: func() []string { return []string{c.addr} }, AddMember: SeatWith(c.store.AddMember), Keys: c.store.Keys})
	background(t, c.server.Run)
	background(t, func(ctx context.Context) { c.keeper.Rotate(ctx, quiet) })
	background(t, func(ctx context.Context) { c.port.Serve(ctx, listener) })
	require.Eventually(t, c.server.Leading, patience, tick)
	return c
}

func (c *cluster) update(change func(*model.Draft)) {
	_, err := c.store.Update(c.t.Context(), func(d *model.Draft) error { change(d); return nil })
	require.NoError(c.t, err)
}

func (c *cluster) linked(id model.NodeID) wire.Node {
	node, err := c.server.Linked(id)
	require.NoError(c.t, err)
	return node
}

// member is a node whose calls a test can hold up and watch.
type member struct {
	wire.Operable
	t *testing.T
	DialerConfig
	dir      string
	assigned atomic.Pointer[wire.Assignment]
	// began and ended get the request of each call that lasts until it is cancelled.
	began, ended chan string
	emitted      atomic.Int64
}

func (c *cluster) member(id model.NodeID) *member {
	m := &member{t: c.t, dir: c.t.TempDir(), began: make(chan string, 8), ended: make(chan string, 8)}
	m.DialerConfig = DialerConfig{Node: id, TokenFile: c.files.Token, Servers: []string{c.addr}, LearntFile: filepath.Join(m.dir, "servers"), Log: quiet}
	return m.restart()
}

func (m *member) restart() *member {
	var err error
	m.Credentials, err = trust.OpenCredentials(m.dir)
	require.NoError(m.t, err)
	return m
}

func helloOf(id model.NodeID) wire.Hello {
	return wire.Hello{Report: wire.Report{Node: &model.Node{ID: id, Name: string(id)}}}
}

func (m *member) try(ctx context.Context) (wire.Link, error) {
	l, err := NewDialer(m.DialerConfig).Link(ctx, helloOf(m.Node), m)
	if err == nil {
		m.t.Cleanup(func() { _ = l.Wait() })
		keepBeating(m.t, l)
	}
	return l, err
}

func keepBeating(t *testing.T, l wire.Link) {
	background(t, func(ctx context.Context) {
		for ; ctx.Err() == nil; pause(ctx, time.Second/4) {
			_, _ = l.Beat(ctx)
		}
	})
}

func (m *member) link() wire.Link {
	m.t.Helper()
	l, err := m.try(m.t.Context())
	require.NoError(m.t, err)
	return l
}

func (m *member) Assign(a wire.Assignment) { m.assigned.Store(&a) }

func (m *member) Controller(ctx context.Context, call model.Call) (model.Reply, error) {
	switch call.Request {
	case "hang":
		m.began <- call.Request
		<-ctx.Done()
		m.ended <- call.Request
		return model.Reply{}, ctx.Err()
	case "refuse":
		return model.Reply{}, refusal
	default:
		return model.Reply{PublishContext: map[string]string{"echo": call.Request}}, nil
	}
}

var refusal = problem.New(problem.PluginRefused, "no").At("data", "n1", "attach")

func (*member) Control(context.Context, wire.Control) ([]string, error) { return nil, nil }

func (*member) Sample(context.Context, model.Handle) (*model.Sample, error) { return nil, nil }

func (m *member) Load(_ context.Context, id model.AllocID) (map[string]model.Load, error) {
	return map[string]model.Load{string(id): {MemoryBytes: 7}}, nil
}

// Logs emits as many chunks as the offset says, or follows without end.
func (m *member) Logs(_ context.Context, request wire.LogRequest, emit func(wire.LogChunk) error) error {
	if request.Follow {
		defer func() { m.ended <- "logs" }()
	}
	for i := int64(0); request.Follow || i < request.Offset; i++ {
		if err := emit(wire.LogChunk{Offset: i, Data: make([]byte, 64<<10)}); err != nil {
			return err
		}
		m.emitted.Add(1)
	}
	return nil
}

// cable carries connections to an address until it is cut, and then swallows all without a word.
type cable struct {
	addr string
	cut  atomic.Bool
}

func newCable(t *testing.T, to string) *cable {
	listener := listen(t)
	c := &cable{addr: listener.Addr().String()}
	carry := func(from, to net.Conn) {
		context.AfterFunc(t.Context(), func() { _ = from.Close() })
		_, _ = io.Copy(cableEnd{c, to}, from)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", to); err == nil {
				go carry(near, far)
				go carry(far, near)
			}
		}
	}()
	return c
}

type cableEnd struct {
	*cable
	to io.Writer
}

func (e cableEnd) Write(data []byte) (int, error) {
	if e.cut.Load() {
		return len(data), nil
	}
	return e.to.Write(data)
}

func requireCode(t *testing.T, code problem.Code, err error) {
	t.Helper()
	require.True(t, problem.Is(err, code), "want %s, got %v", code, err)
}

// Transfer sends its input back, and counts the bytes.
func (m *member) Transfer(
	_ context.Context, _ wire.TransferRequest, input <-chan wire.Bytes, emit func(wire.Bytes) error,
) (summary model.TransferSummary, _ error) {
	for chunk := range input {
		summary.Bytes += int64(len(chunk))
		if err := emit(chunk); err != nil {
			return summary, err
		}
	}
	return summary, nil
}
