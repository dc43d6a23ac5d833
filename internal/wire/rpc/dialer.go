package rpc

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/internal/wire/trust"
)

const (
	// homeEvery is how often a node without a link looks whether its own server leads.
	homeEvery = 2 * time.Millisecond
	// renewEvery is how often a node looks whether its certificate is due.
	renewEvery = 250 * time.Millisecond
	renewPause = 5 * time.Second
)

// DialerConfig describes a node's way to the servers.
type DialerConfig struct {
	Node        model.NodeID
	Credentials *trust.Credentials
	// TokenFile is read for each new certificate, and needed only if the cluster does not know the node.
	TokenFile string
	Servers   []string
	// LearntFile keeps the addresses that the leader last named.
	LearntFile string
	// Home is the open port of the server in the node's own process, or nil.
	Home *Port
	Log  *slog.Logger
}

// Dialer is the servers as a node sees them.
type Dialer struct {
	config DialerConfig

	mu     sync.Mutex
	learnt []string
}

var _ wire.Server = (*Dialer)(nil)

// NewDialer returns a dialer. It has no connection until it is asked for a link.
func NewDialer(config DialerConfig) *Dialer {
	learnt, _ := os.ReadFile(config.LearntFile) // Without it, the configured addresses remain.
	return &Dialer{config: config, learnt: strings.Fields(string(learnt))}
}

// Servers are the addresses that the leader last named, or else the configured ones.
func (d *Dialer) Servers() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.learnt) == 0 {
		return d.config.Servers
	}
	return d.learnt
}

func (d *Dialer) learn(servers []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(servers) == 0 || slices.Equal(servers, d.learnt) {
		return
	}
	d.learnt = servers
	if err := durable.WriteFile(d.config.LearntFile, []byte(strings.Join(servers, "\n")+"\n")); err != nil {
		d.config.Log.Warn("cannot save the servers' addresses", "error", err)
	}
}

// Link implements [wire.Server]. It looks for the leader for a few seconds.
func (d *Dialer) Link(ctx context.Context, hello wire.Hello, node wire.Node) (wire.Link, error) {
	if d.config.Home == nil {
		return d.linkAway(ctx, ctx, hello, node)
	}
	home := d.config.Home.backend.Load().Server
	if !home.Leading() {
		searching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() {
			defer stop()
			for searching.Err() == nil && !home.Leading() {
				pause(searching, homeEvery)
			}
		})
		link, err := d.linkAway(ctx, searching, hello, node)
		overtaken := searching.Err() != nil && ctx.Err() == nil
		stop()
		watcher.Wait()
		if err == nil || !overtaken {
			return link, err
		}
	}
	hello.InProcess = true
	return home.Link(ctx, hello, node)
}

// linkAway links over the network. The link lasts for ctx, and the search for searching.
func (d *Dialer) linkAway(ctx, searching context.Context, hello wire.Hello, node wire.Node) (wire.Link, error) {
	// The servers judge expiry, by their own clocks.
	for certify := d.uncertified(); ; certify = true {
		if certify {
			if err := d.certify(searching); err != nil {
				return nil, err
			}
		}
		s := newSearch[*link](d)
		s.try = func(attempt context.Context, c *conn) (*link, error) { return openLink(attempt, c, hello) }
		l, _, err := s.run(searching)
		if err == nil {
			go l.run(ctx, node, d.learn)
			return l, nil
		}
		if certify || !s.heard || !problem.Is(err, problem.Untrusted) {
			return nil, err
		}
	}
}

func newSearch[T any](d *Dialer) *search[T] {
	s := &search[T]{cluster: d.config.Credentials.Cluster(), own: d.config.Credentials.Certificate(), configured: d.config.Servers, learnt: d.Servers()}
	if d.config.Home != nil {
		home := d.config.Home.backend.Load()
		s.configured, s.learnt, s.skip = nil, home.Servers(), home.Name
	}
	return s
}

// uncertified reports whether the node lacks a certificate of the cluster that it is to link to.
func (d *Dialer) uncertified() bool {
	own, home := d.config.Credentials, d.config.Home
	return own.Due().IsZero() || home != nil && own.Cluster() != home.keeper.Authority().Cluster()
}

// certify gets a new certificate: by the node's key if that is enough, and else by the token.
func (d *Dialer) certify(ctx context.Context) error {
	own := d.config.Credentials
	chain, err := d.apply(ctx)
	if err != nil {
		return err
	}
	before := own.Certificate()
	if err = own.Accept(chain); err != nil && own.Certificate() != before {
		d.config.Log.Warn("cannot save the node's new certificate", "error", err)
		return nil
	}
	return err
}

func (d *Dialer) apply(ctx context.Context) (trust.Chain, error) {
	if home := d.config.Home; home != nil {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		authority := home.keeper.Authority()
		who, err := d.config.Credentials.Peer(authority)
		if err != nil {
			return nil, err
		}
		return home.keeper.Certify(ctx, home.backend.Load().Store, who, d.config.Node, authority.Token().Secret)
	}
	s := newSearch[trust.Chain](d)
	token, unreadable := trust.ReadToken(d.config.TokenFile)
	switch {
	case s.cluster == "" && unreadable != nil:
		return nil, unreadable
	case s.cluster == "":
		s.cluster, s.byToken = token.Cluster, true
	case s.cluster != token.Cluster:
		token.Secret = ""
	}
	return request(ctx, s, certifyMethod, application{Node: d.config.Node, Secret: token.Secret})
}

// Rotate renews the node's certificate at half its life, until ctx ends. No link breaks for it.
func (d *Dialer) Rotate(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx, renewEvery) {
		// A node on its own gets its first certificate with its first link.
		if d.uncertified() && d.config.Home == nil || !d.uncertified() && time.Now().Before(d.config.Credentials.Due()) {
			continue
		}
		if err := d.certify(ctx); err != nil && ctx.Err() == nil {
			d.config.Log.Warn("cannot renew the node's certificate; trying again", "error", err)
			pause(ctx, renewPause)
		}
	}
}
