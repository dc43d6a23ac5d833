package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
)

const (
	// ticketSeconds is how long a ticket lasts if its server dies while it asks.
	ticketSeconds = 30
	fetchPause    = 250 * time.Millisecond
)

// Keyring is a server's keys, and its way to those of the others. Without a Ring, the store
// neither reads nor writes sealed records.
type Keyring struct {
	Ring *seal.Ring
	// Fetch calls [Store.Keys] on other servers, and returns all that they give.
	Fetch func(context.Context, Plea) ([]*seal.Key, error)
	// Waiting is told why the store cannot open yet. It may be nil.
	Waiting func(error)
	// New is set if nothing shows that the ring's directory outlasts a process, and Temporary if it
	// will not. A key there must not, unasked, become the only way to a state that would outlast it.
	New, Temporary bool
}

// Plea is a request for keys.
type Plea struct {
	// Servers are addresses, and Certificate is that of the authority which vouches for them.
	Servers     []string
	Certificate []byte
	// Ticket proves that the sender can write to the cluster's etcd. Reading it, or a copy, yields none.
	Ticket string
}

func (k keys) ticket(ticket string) string {
	return fmt.Sprintf("%stickets/%x", k, sha256.Sum256([]byte(ticket)))
}

// Keys answers another server's [Plea].
func (s *Store) Keys(ctx context.Context, ticket string) ([]*seal.Key, error) {
	reply, err := s.do(ctx, clientv3.OpGet(s.keys.ticket(ticket)))
	if err != nil {
		return nil, err
	}
	if len(reply.Get().Kvs) == 0 || s.keyring.Ring == nil {
		return nil, problem.New(problem.Untrusted, "only a server that writes to this cluster's etcd gets its keys")
	}
	return s.keyring.Ring.Keys(), nil
}

// obtain gets keys into the ring, from its directory or from the other servers. It fails with
// [problem.KeyMissing] only if there is nobody to ask.
func (s *Store) obtain(ctx context.Context, ids ...seal.ID) error {
	ring := s.keyring.Ring
	lack := func() error {
		for _, id := range ids {
			if _, err := ring.Key(id); err != nil {
				return err
			}
		}
		return nil
	}
	if err := lack(); err == nil || ring == nil {
		return err
	}
	if err := ring.Reread(); err != nil || lack() == nil {
		return err
	}
	servers, err := s.cluster.others(ctx)
	if err != nil {
		return err
	} else if len(servers) == 0 {
		return lack()
	}
	given, failure := s.plead(ctx, servers)
	if err := ring.Add(given...); err != nil || lack() == nil {
		return err
	}
	if failure == nil {
		failure = errors.New("they lack it too")
	}
	return problem.New(problem.Unavailable, "%s, and the other servers have not given it: %v", problem.From(lack()).Message, failure).
		Fix("Start a server that has it, or copy its file there from the keyring's backup.")
}

func (s *Store) plead(ctx context.Context, servers []string) ([]*seal.Key, error) {
	ctx, cancel := context.WithTimeout(ctx, quorumPatience)
	defer cancel()
	certificate, err := s.certificate(ctx)
	if err != nil {
		return nil, err
	}
	lease, err := s.etcd.Grant(ctx, ticketSeconds)
	if err != nil {
		return nil, fmt.Errorf("take a lease: %w", err)
	}
	defer func() { _, _ = s.etcd.Revoke(ctx, lease.ID) }() // Otherwise it runs out.
	plea := Plea{Servers: servers, Certificate: certificate, Ticket: rand.Text()}
	if _, err := s.do(ctx, clientv3.OpPut(s.keys.ticket(plea.Ticket), s.self.Name, clientv3.WithLease(lease.ID))); err != nil {
		return nil, err
	}
	return s.keyring.Fetch(ctx, plea)
}

// certificate reads the authority's without a key. It is nil until a server has stored one.
func (s *Store) certificate(ctx context.Context) ([]byte, error) {
	generation := firstGeneration
	reply, err := s.do(ctx, clientv3.OpGet(s.keys.generation()))
	if err != nil {
		return nil, err
	} else if found := reply.Get().Kvs; len(found) > 0 {
		generation = string(found[0].Value)
	}
	var authority model.Authority
	if reply, err = s.do(ctx, clientv3.OpGet(s.keys.records(generation)+authority.Path())); err != nil || len(reply.Get().Kvs) == 0 {
		return nil, err
	}
	stored, err := unwrap(authority.Path(), reply.Get().Kvs[0].Value)
	if err != nil || stored.Format != plainFormat {
		return stored.Certificate, err
	}
	err = json.Unmarshal(stored.Record, &authority)
	return authority.Certificate, err
}

// errKeyAwaited marks a failure to load that another server may yet end.
type errKeyAwaited struct{ error }

func (e errKeyAwaited) Unwrap() error { return e.error }

// obtainAll gets every key under which the cluster has ever written.
func (s *Store) obtainAll(ctx context.Context, plan sealing) error {
	var ids []seal.ID
	for _, key := range slices.Backward(plan.Keys) {
		ids = append(ids, key.ID)
	}
	err := s.obtain(ctx, ids...)
	switch {
	case err == nil:
		return nil
	case problem.Is(err, problem.KeyMissing):
		return problem.New(problem.KeyMissing, "the state is encrypted, and %s", problem.From(err).Message)
	default:
		return errKeyAwaited{err}
	}
}

// loadWithKeys waits for as long as only a key is missing that another server may have. etcd
// runs meanwhile, since that server may need this one's vote to start.
func (s *Store) loadWithKeys(ctx context.Context) error {
	for said := ""; ; {
		err := s.load(ctx)
		if _, awaited := errors.AsType[errKeyAwaited](err); !awaited || !sleep(ctx, fetchPause) {
			return err
		}
		if err.Error() != said {
			said = err.Error()
			s.log.Warn("cannot read the state yet; trying again", "error", err)
			if s.keyring.Waiting != nil {
				s.keyring.Waiting(err)
			}
		}
	}
}

func (e *embedded) others(context.Context) (addrs []string, _ error) {
	for _, m := range e.server.Cluster().Members() {
		if m.ID != e.server.MemberID() {
			addrs = append(addrs, described(m).Addr)
		}
	}
	return addrs, nil
}

// others asks etcd, since there may be no view yet.
func (e *external) others(ctx context.Context) (addrs []string, _ error) {
	reply, err := e.do(ctx, clientv3.OpGet(e.keys.servers(), clientv3.WithPrefix()))
	if err != nil {
		return nil, err
	}
	for _, kv := range reply.Get().Kvs {
		if server, err := decodeSelf(kv); err != nil {
			return nil, err
		} else if server.Addr != e.self.Addr && server.Name != e.self.Name {
			addrs = append(addrs, server.Addr)
		}
	}
	return addrs, nil
}
