package store

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/berth-project/berth/internal/model"
)

const (
	leaseSeconds  = 10
	resignTimeout = time.Second
)

// Term is one server's time as leader. Its writes fail once the term is over.
type Term struct {
	store    *Store
	key      string
	revision int64
}

// Commit writes the draft, or fails with [ErrConflict] or [ErrDeposed].
func (t *Term) Commit(ctx context.Context, draft *model.Draft) error {
	return t.store.commit(ctx, t, draft)
}

// Update is [Store.Update] for the leader.
func (t *Term) Update(ctx context.Context, decide func(*model.Draft) error) (model.State, error) {
	return t.store.update(ctx, t, decide)
}

// Lead waits to be elected, and calls lead with a context that ends with the term.
// By then the state shows every write of earlier leaders. No other running process
// may use the same server name.
func (s *Store) Lead(ctx context.Context, server string, lead func(context.Context, *Term)) error {
	if err := s.revokeEarlier(ctx, server); err != nil {
		return err
	}
	session, err := concurrency.NewSession(s.etcd, concurrency.WithTTL(leaseSeconds), concurrency.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("take a lease: %w", err)
	}
	defer s.resign(ctx, session)
	election := concurrency.NewElection(session, leaderPrefix)
	if err := election.Campaign(ctx, server); err != nil {
		return fmt.Errorf("stand for leader: %w", err)
	}
	// The watch sees this write, and so has by then seen all that came before.
	if err := election.Proclaim(ctx, server); err != nil {
		return fmt.Errorf("take office: %w", err)
	}
	if err := s.reach(ctx, election.Header().GetRevision()); err != nil {
		return err
	}
	termCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(session.Ctx(), cancel)()
	lead(termCtx, &Term{store: s, key: election.Key(), revision: election.Rev()})
	return nil
}

// revokeEarlier ends the term of this server's previous process, so that a restart
// need not wait for that lease to run out.
func (s *Store) revokeEarlier(ctx context.Context, server string) error {
	candidates, err := s.etcd.Get(ctx, leaderPrefix+"/", clientv3.WithPrefix())
	if err != nil {
		return fmt.Errorf("list the candidates for leader: %w", err)
	}
	for _, kv := range candidates.Kvs {
		if string(kv.Value) != server {
			continue
		}
		if _, err := s.etcd.Delete(ctx, string(kv.Key)); err != nil {
			return fmt.Errorf("end the previous term: %w", err)
		}
	}
	return nil
}

func (s *Store) resign(ctx context.Context, session *concurrency.Session) {
	session.Orphan()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	if _, err := s.etcd.Revoke(ctx, session.Lease()); err != nil {
		s.log.Debug("left the leader's lease to run out", "error", err)
	}
}
