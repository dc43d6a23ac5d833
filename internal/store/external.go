package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/berth-project/berth/internal/problem"
)

// aliveSeconds is how long a server may be silent before another takes the lead from it.
const aliveSeconds = 3

// External is an etcd that somebody else runs.
type External struct {
	Self               Self
	Endpoints          []string
	TLS                TLSFiles
	Username, Password string
	// Prefix begins every key of this cluster. It is "/berth/" if empty.
	Prefix  string
	Keyring Keyring
}

// external keeps the list of servers in etcd. Each holds a key on a lease while it runs.
type external struct {
	*Store
	endpoints string
}

// OpenExternal connects to etcd, and registers this server there.
func OpenExternal(ctx context.Context, config External, log *slog.Logger) (*Store, error) {
	if err := config.Self.check(); err != nil {
		return nil, err
	}
	s := newStore(ctx, config.Self, keys(strings.TrimSuffix(cmp.Or(config.Prefix, defaultPrefix), "/")+"/"), config.Keyring, log)
	e := &external{Store: s, endpoints: strings.Join(config.Endpoints, ", ")}
	s.cluster = e
	var err error
	if s.etcd, err = config.connect(); errors.Is(err, context.DeadlineExceeded) {
		return nil, e.noQuorum()
	} else if err != nil {
		return nil, problem.New(problem.Invalid, "cannot use etcd at %s: %v", e.endpoints, err).Fix("Check the etcd block of the server's configuration.")
	}
	if err = s.begin(ctx); err == nil {
		err = e.register(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.sealAtOnce(ctx)
	return s, nil
}

func (c External) connect() (*clientv3.Client, error) {
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = retryPause, resendAfter
	config := clientv3.Config{
		Endpoints: c.Endpoints, Username: c.Username, Password: c.Password,
		DialTimeout: quorumPatience, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: quorumPatience})},
		Logger:      zap.NewNop(),
	}
	if c.TLS != (TLSFiles{}) {
		var err error
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: c.TLS.CA, CertFile: c.TLS.Cert, KeyFile: c.TLS.Key}).ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}

func (e *external) register(ctx context.Context) error {
	// A server that has just moved or been renamed leaves a lease that soon runs out.
	wait, cancel := context.WithTimeout(ctx, 2*aliveSeconds*time.Second)
	defer cancel()
	if e.await(wait, func(v view) bool { return rival(v, e.self) == nil }) != nil {
		return cmp.Or(rival(e.current(), e.self), ctx.Err(), e.Err())
	}
	lease, err := e.announce(ctx, clientv3.OpPut(e.keys.servers()+e.self.Name, e.self.encode()))
	if err != nil {
		return fmt.Errorf("register this server: %w", err)
	}
	e.workers.Go(func() { e.stayAlive(e.life, lease) })
	e.workers.Go(func() {
		if e.await(e.life, func(v view) bool { return v.servers[e.self.Name].Addr != e.self.Addr }) == nil {
			e.endAsRemoved(problem.New(problem.Conflict, "this server was removed from the cluster").Fix("Start it again to add it back."))
		}
	})
	return nil
}

// rival objects if a running server has the newcomer's name or its address. One that
// has both is the newcomer's previous process.
func rival(v view, newcomer Self) error {
	for _, other := range v.alive {
		if err := other.clash(newcomer); err != nil && (other.Name != newcomer.Name || other.Addr != newcomer.Addr) {
			return err
		}
	}
	return nil
}

func (e *external) announce(ctx context.Context, also ...clientv3.Op) (clientv3.LeaseID, error) {
	grant, cancel := context.WithTimeout(ctx, quorumPatience)
	defer cancel()
	lease, err := e.etcd.Grant(grant, aliveSeconds)
	if err != nil {
		return 0, fmt.Errorf("take a lease: %w", err)
	}
	_, err = e.transact(ctx, nil, append(also, clientv3.OpPut(e.keys.alive()+e.self.Name, e.self.encode(), clientv3.WithLease(lease.ID)))...)
	return lease.ID, err
}

// stayAlive takes a new lease whenever one is lost. That alone ends no term.
func (e *external) stayAlive(ctx context.Context, lease clientv3.LeaseID) {
	for ctx.Err() == nil {
		if renewals, err := e.etcd.KeepAlive(ctx, lease); err == nil {
			for range renewals { // The channel closes when the lease is lost.
			}
		}
		for sleep(ctx, retryPause) {
			if next, err := e.announce(ctx); err == nil {
				lease = next
				break
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	_, _ = e.etcd.Revoke(ctx, lease) // Otherwise it runs out.
}

func (e *external) members(context.Context) (members []Member) {
	v := e.current()
	for name, server := range v.servers {
		_, alive := v.alive[name]
		members = append(members, Member{Self: server, Alive: alive, Voter: true})
	}
	return members
}

func (e *external) add(_ context.Context, newcomer Self) (Seat, error) {
	return Seat{}, rival(e.current(), newcomer)
}

func (e *external) remove(ctx context.Context, name string) error {
	if !slices.ContainsFunc(e.members(ctx), func(m Member) bool { return m.Name != name && m.Alive }) {
		return problem.New(problem.Conflict, "%s is the only server that runs", name).Fix("Start another one first.")
	}
	_, err := e.transact(ctx, nil, clientv3.OpDelete(e.keys.servers()+name))
	return err
}

func (e *external) abandoned(_ context.Context, v view, heard *time.Time) bool {
	// After an outage every lease is gone, and the leader gets a moment to take a new one.
	if _, alive := v.alive[e.self.Name]; !alive || e.mayLead(v) {
		*heard = time.Now()
	}
	return time.Since(*heard) > 2*candidatePause
}

func (e *external) mayLead(v view) bool {
	_, alive := v.alive[v.leader.Name]
	return alive
}

func (e *external) noQuorum() *problem.Problem {
	return problem.New(problem.NoQuorum, "etcd at %s does not answer", e.endpoints).
		Fix("Check that it runs, has a quorum and accepts this server's TLS files; running tasks carry on meanwhile.")
}

func (*external) alone() bool                { return false }
func (*external) reelected() <-chan struct{} { return nil }
func (*external) room() error                { return nil }
func (e *external) close()                   { _ = e.etcd.Close() }
