package rpc

import (
	"context"
	"crypto"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

func (c *cluster) dial(own *tls.Certificate) *conn {
	conn, err := dial(c.t.Context(), c.addr, trust.Dialing(c.keeper.Authority().Cluster(), own))
	require.NoError(c.t, err)
	c.t.Cleanup(conn.close)
	return conn
}

func publicKey(own *tls.Certificate) crypto.PublicKey { return own.PrivateKey.(crypto.Signer).Public() }

var longAgo = time.Now().Add(-1000 * time.Hour)

func (c *cluster) expired(m *member) trust.Chain {
	chain, err := c.keeper.Authority().IssueNode(m.Node, publicKey(m.Credentials.Certificate()), longAgo, time.Hour)
	require.NoError(c.t, err)
	return chain
}

func (c *cluster) callers(n1, n2 *member) map[string]*tls.Certificate {
	foreign := newCluster(c.t, time.Hour)
	key := n1.Credentials.Certificate()
	namesake, err := foreign.keeper.Authority().IssueNode("n1", publicKey(key), time.Now(), time.Hour)
	require.NoError(c.t, err)
	oldServer, err := c.keeper.Authority().IssueServer(publicKey(c.keeper.Certificate()), longAgo, time.Hour)
	require.NoError(c.t, err)
	return map[string]*tls.Certificate{
		"nobody": {}, "newcomer": c.member("n3").Credentials.Certificate(),
		"n1": key, "n2": n2.Credentials.Certificate(), "server": c.keeper.Certificate(),
		"expired-n1":     {Certificate: c.expired(n1), PrivateKey: key.PrivateKey},
		"expired-server": {Certificate: oldServer, PrivateKey: c.keeper.Certificate().PrivateKey},
		"foreign-n1":     {Certificate: namesake, PrivateKey: key.PrivateKey},
		"foreign-server": foreign.keeper.Certificate(),
	}
}

func ask[Request, Reply any](m method[Request, Reply], request Request) func(context.Context, *conn) error {
	return func(ctx context.Context, c *conn) error {
		_, err := m.call(ctx, c, request)
		return err
	}
}

func TestWhoMayCallWhat(t *testing.T) {
	slow(t)
	t.Parallel()
	c := newCluster(t, time.Hour)
	n1, n2 := c.member("n1"), c.member("n2")
	id := n1.link().(*link).first.Link
	n2.link()
	callers, secret := c.callers(n1, n2), c.keeper.Authority().Token().Secret
	restarted := helloOf("n1")
	restarted.Report.Node.Home.Start++
	const everyone = "nobody newcomer n1 n2 server expired-n1 expired-server foreign-n1 foreign-server"
	for _, row := range []struct {
		what, allowed string
		call          func(context.Context, *conn) error
		// answer is the code that an allowed caller gets, if not success.
		answer problem.Code
	}{
		{"locate", everyone, ask(locateMethod, nothing{}), ""},
		{"the authority, with the secret", everyone, ask(authorityMethod, application{Secret: secret}), ""},
		{"the authority, without", "", ask(authorityMethod, application{}), ""},
		{"the keys, with the secret for a ticket", "", ask(keysMethod, secret), ""},
		{"renew n1", "n1 expired-n1 foreign-n1", ask(certifyMethod, application{Node: "n1"}), ""},
		{"take n1 with the secret", "n1 expired-n1 foreign-n1", ask(certifyMethod, application{Node: "n1", Secret: secret}), ""},
		{"join without the secret", "", ask(certifyMethod, application{Node: "n4"}), ""},
		{"join with a wrong secret", "", ask(certifyMethod, application{Node: "n4", Secret: "wrong"}), ""},
		{"join with an odd ID", "", ask(certifyMethod, application{Node: "../n4", Secret: secret}), ""},
		{"beat on n1's link", "n1 expired-n1", ask(beatMethod, onLink[nothing]{Link: id}), ""},
		{"look up on n1's link", "n1 expired-n1", ask(lookupMethod, onLink[wire.Query]{Link: id}), problem.NotFound},
		{"report on n1's link", "n1 expired-n1", ask(reportMethod, onLink[wire.Report]{Link: id, Body: helloOf("n1").Report}), ""},
		{"report of n2 on n1's link", "", ask(reportMethod, onLink[wire.Report]{Link: id, Body: helloOf("n2").Report}), ""},
		{"answer for n1", "n1 expired-n1", ask(answerMethod, onLink[callID]{Link: id, Body: 9}), problem.NotFound},
		{"relay", "server", func(ctx context.Context, c *conn) error {
			_, err := loadCall.call(ctx, func(ctx context.Context) (pipe, error) { return relayMethod.open(ctx, c, "n1") }, "a", nil, nil)
			return err
		}, ""},
		{"add a member", "server", ask(addMemberMethod, json.RawMessage(`[]`)), problem.Invalid},
		{"leave n1's link", "n1 expired-n1", ask(leaveMethod, onLink[nothing]{Link: id}), ""},
		{"link as n2", "n2", ask(linkMethod, greeting{Hello: helloOf("n2")}), ""},
		{"link as n1", "n1", ask(linkMethod, greeting{Hello: restarted}), ""},
	} {
		for name, own := range callers {
			want, got := problem.Untrusted, problem.Code("")
			if slices.Contains(strings.Fields(row.allowed), name) {
				want = row.answer
			}
			err := row.call(t.Context(), c.dial(own))
			if err != nil {
				got = problem.From(err).Code
			}
			assert.Equal(t, want, got, "%s, by %s: %v", row.what, name, err)
		}
	}

	for name, own := range callers {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: trust.Dialing(c.keeper.Authority().Cluster(), own), DisableKeepAlives: true}}
		reply, err := client.Get("https://" + c.addr + "/members")
		require.Equal(t, name == "server", err == nil, "etcd, by %s: %v", name, err)
		if err == nil {
			require.Equal(t, http.StatusTeapot, reply.StatusCode)
			require.NoError(t, reply.Body.Close())
		}
	}

	large := ask(certifyMethod, application{Node: "n1", Secret: strings.Repeat("x", strangerMessage)})
	require.ErrorContains(t, large(t.Context(), c.dial(callers["nobody"])), "larger than max")
	require.NoError(t, large(t.Context(), c.dial(callers["n1"])))
}

func TestAnExpiredNodeRenewsByItsKeyAndAPurgedOneNeedsTheToken(t *testing.T) {
	t.Parallel()
	c := newCluster(t, time.Hour)
	m := c.member("n1")
	m.link()
	m.TokenFile = ""
	require.NoError(t, m.Credentials.Accept(c.expired(m)))
	l := m.restart().link()

	purge := func(d *model.Draft) { d.Delete(&model.Identity{Node: "n1"}) }
	c.update(purge)
	requireCode(t, problem.Untrusted, l.Wait())
	_, err := m.try(t.Context())
	requireCode(t, problem.Untrusted, err)
	require.ErrorContains(t, err, "join_token_file")
	m.TokenFile = c.files.Token
	m.link()
}

func TestANodeThatJoinedAfterTheSnapshotMayReportDuringARecovery(t *testing.T) {
	t.Parallel()
	c := newCluster(t, time.Hour)
	m := c.member("n1")
	m.link()
	c.member("absent").link()
	m.TokenFile = ""
	c.update(func(d *model.Draft) {
		d.Delete(&model.Identity{Node: "n1"})
		d.Put(&model.Recovery{})
	})
	requireCode(t, problem.Untrusted, ask(certifyMethod, application{Node: "n1"})(t.Context(), c.dial(c.member("n1").Credentials.Certificate())))
	m.link()
}

func TestCertificatesRotateWithoutBreakingALink(t *testing.T) {
	t.Parallel()
	slow(t)
	c := newCluster(t, 4*time.Second)
	m := c.member("n1")
	l := m.link()
	m.TokenFile = ""
	node, err := m.Credentials.Peer(c.keeper.Authority())
	require.NoError(t, err)
	server := c.keeper.Certificate()
	background(t, NewDialer(m.DialerConfig).Rotate)
	require.Eventually(t, func() bool {
		now, err := m.Credentials.Peer(c.keeper.Authority())
		return err == nil && now.Current(c.keeper.Authority()) && !node.Current(c.keeper.Authority()) && c.keeper.Certificate() != server
	}, patience, tick)
	_, err = l.Beat(t.Context())
	require.NoError(t, err)
	_, err = c.port.Relay("n1").Load(t.Context(), "a")
	require.NoError(t, err)
}

func TestServersThatAreAwayAreNoRefusal(t *testing.T) {
	t.Parallel()
	slow(t)
	c, foreign, closed := newCluster(t, time.Hour), newCluster(t, time.Hour), listen(t)
	require.NoError(t, closed.Close())
	m := c.member("n1")
	m.Servers = []string{closed.Addr().String()}
	_, err := m.try(t.Context())
	requireCode(t, problem.Unavailable, err)
	m.Servers = []string{foreign.addr}
	_, err = m.try(t.Context())
	requireCode(t, problem.Untrusted, err)
}
