package rpc

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

func hang(ctx context.Context, m *member, node wire.Node) <-chan error {
	failure := make(chan error, 1)
	go func() {
		_, err := node.Controller(ctx, model.Call{Request: "hang"})
		failure <- err
	}()
	<-m.began
	return failure
}

func TestCallsReachANodeOverItsLinkAndThroughTheRelay(t *testing.T) {
	t.Parallel()
	c := newCluster(t, time.Hour)
	m := c.member("n1")
	m.link()
	for _, node := range []wire.Node{c.linked("n1"), c.port.Relay("n1")} {
		large := strings.Repeat("x", 5<<20)
		reply, err := node.Controller(t.Context(), model.Call{Request: large})
		require.NoError(t, err)
		require.Len(t, reply.PublishContext["echo"], len(large))

		_, err = node.Controller(t.Context(), model.Call{Request: "refuse"})
		require.Equal(t, refusal, problem.From(err))

		load, err := node.Load(t.Context(), "a")
		require.NoError(t, err)
		require.Equal(t, map[string]model.Load{"a": {MemoryBytes: 7}}, load)

		var offsets []int64
		require.NoError(t, node.Logs(t.Context(), wire.LogRequest{Offset: 3}, func(chunk wire.LogChunk) error {
			offsets = append(offsets, chunk.Offset)
			return nil
		}))
		require.Equal(t, []int64{0, 1, 2}, offsets)

		ctx, cancel := context.WithCancel(t.Context())
		failure := hang(ctx, m, node)
		cancel()
		requireCode(t, problem.PluginUnanswered, <-failure)
		require.Equal(t, "hang", <-m.ended)
	}
	_, want := c.server.Linked("n2")
	_, err := c.port.Relay("n2").Load(t.Context(), "a")
	require.Equal(t, problem.From(want), problem.From(err))
}

func TestASlowLogReaderHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	c := newCluster(t, time.Hour)
	m := c.member("n1")
	l := m.link()
	node, enough := c.linked("n1"), errors.New("enough")
	release, failure := make(chan struct{}), make(chan error, 1)
	go func() {
		failure <- node.Logs(t.Context(), wire.LogRequest{Follow: true}, func(wire.LogChunk) error { <-release; return enough })
	}()
	// A chunk grows by a third in JSON, so this many have filled the stream's window.
	require.Eventually(t, func() bool { return m.emitted.Load() >= streamWindow/(64<<10)*3/4 }, patience, tick)

	require.Eventually(t, func() bool { return m.assigned.Load() != nil }, patience, tick)
	for i := range int64(100) {
		node.Assign(wire.Assignment{Index: 1000 + i})
		_, err := l.Beat(t.Context())
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return m.assigned.Load().Index == 1099 }, patience, tick)
	require.Less(t, m.emitted.Load(), int64(2*streamWindow/(64<<10)), "the writer is held back")
	const beyondTheConnectionsWindow = 80
	require.NoError(t, node.Logs(t.Context(), wire.LogRequest{Offset: beyondTheConnectionsWindow}, func(wire.LogChunk) error { return nil }))

	close(release)
	require.ErrorIs(t, <-failure, enough)
	require.Equal(t, "logs", <-m.ended)
}

func TestALinkThatEndsLeavesItsCallsUnanswered(t *testing.T) {
	t.Parallel()
	c := newCluster(t, time.Hour)
	m := c.member("n1")
	ctx, cancel := context.WithCancel(t.Context())
	l, err := m.try(ctx)
	require.NoError(t, err)
	node := c.linked("n1")
	direct, relayed := hang(t.Context(), m, node), hang(t.Context(), m, c.port.Relay("n1"))
	cancel()
	require.ErrorIs(t, l.Wait(), context.Canceled)
	require.Len(t, m.ended, 2, "Wait outlasts the calls")
	requireCode(t, problem.PluginUnanswered, <-direct)
	requireCode(t, problem.PluginUnanswered, <-relayed)
	_, err = node.Controller(t.Context(), model.Call{})
	requireCode(t, problem.PluginUnanswered, err)
	_, err = l.Beat(t.Context())
	requireCode(t, problem.Unavailable, err)
}

func TestTheServerNoticesALinkThatFallsSilent(t *testing.T) {
	t.Parallel()
	slow(t)
	c := newCluster(t, time.Hour)
	// The server names only the cable, so the node has no way round it.
	cable, backend := newCable(t, c.addr), *c.port.backend.Load()
	c.member("idle").link()
	backend.Servers = func() []string { return []string{cable.addr} }
	c.port.Open(backend)
	m := c.member("n1")
	m.Servers = []string{cable.addr}
	s, err := c.port.session(trust.Peer{Node: "n1"}, m.link().(*link).first.Link)
	require.NoError(t, err)
	// The leader goes on hearing beats, so only the transport can notice.
	keepBeating(t, s.link)
	node := c.linked("n1")
	failure := hang(t.Context(), m, node)

	cable.cut.Store(true)
	for range 100 {
		node.Assign(wire.Assignment{Needed: []model.PluginID{model.PluginID(strings.Repeat("x", 1<<20))}})
	}
	requireCode(t, problem.PluginUnanswered, <-failure)
	require.Eventually(t, func() bool { _, err := c.server.Linked("n1"); return err != nil }, patience, tick)
	_, err = c.linked("idle").Load(t.Context(), "a")
	require.NoError(t, err)
}

func TestSilentAndForeignAddressesDoNotHideTheLeader(t *testing.T) {
	t.Parallel()
	c, foreign := newCluster(t, time.Hour), newCluster(t, time.Hour)
	mute, err := net.Dial("tcp", c.addr)
	require.NoError(t, err)
	defer mute.Close()
	m := c.member("n1")
	m.Servers = []string{listen(t).Addr().String(), foreign.addr, newCable(t, c.addr).addr, c.addr}
	l := m.link()
	_, err = l.Beat(t.Context())
	require.NoError(t, err)

	require.Eventually(t, func() bool { return len(NewDialer(m.DialerConfig).learnt) > 0 }, patience, tick)
	m.Servers = []string{foreign.addr}
	m.restart().link()
	require.Error(t, l.Wait())
}

func TestANodeLinksInProcessToItsOwnServer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, time.Hour)
	m := c.member("n1")
	m.Home, m.TokenFile = c.port, ""
	m.link()
	require.Same(t, m, c.linked("n1"))
	background(t, NewDialer(m.DialerConfig).Rotate)
	require.Eventually(t, func() bool { return m.Credentials.Cluster() == c.keeper.Authority().Cluster() }, patience, tick)
}

func TestItemsStreamBothWays(t *testing.T) {
	const double nodeCall[int, int, int, string] = "Double"
	usual := nodeHandlers
	t.Cleanup(func() { nodeHandlers = usual })
	nodeHandlers = []nodeHandler{double.handler(func(_ context.Context, _ wire.Node, factor int, input <-chan int, emit func(int) error) (string, error) {
		for item := range input {
			if err := emit(factor * item); err != nil {
				return "", err
			}
		}
		return "done", nil
	})}
	c := newCluster(t, time.Hour)
	c.member("n1").link()
	node := c.linked("n1")
	input := make(chan int, 1)
	input <- 1
	reply, err := double.call(t.Context(), node.(remoteNode).open, 2, input, func(item int) error {
		if item == 8 {
			close(input)
		} else {
			input <- item
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, "done", reply)
	_, err = node.Load(t.Context(), "a")
	require.ErrorContains(t, err, "Upgrade")
}
