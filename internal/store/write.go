package store

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

var (
	// ErrConflict means that a record changed after the draft began. Nothing was
	// written, and the store's state is by now newer than the draft's.
	ErrConflict = errors.New("the state changed meanwhile")
	// ErrDeposed means that the term is over. Nothing was written.
	ErrDeposed = errors.New("no longer the leader")
)

// Update commits what decide puts in a draft, and asks it again after each conflict.
// It returns a state that includes the write.
func (s *Store) Update(ctx context.Context, decide func(*model.Draft) error) (model.State, error) {
	return s.update(ctx, nil, decide)
}

func (s *Store) update(ctx context.Context, term *Term, decide func(*model.Draft) error) (model.State, error) {
	for {
		draft := model.NewDraft(s.State())
		err := decide(draft)
		if err == nil {
			err = s.commit(ctx, term, draft)
		}
		if !errors.Is(err, ErrConflict) {
			return s.State(), err
		}
	}
}

// commit writes the draft in one transaction, and waits until the state shows it.
func (s *Store) commit(ctx context.Context, term *Term, draft *model.Draft) error {
	checks, writes, err := operations(draft)
	if err != nil || len(writes) == 0 {
		return err
	}
	var otherwise []clientv3.Op
	if term != nil {
		checks = append(checks, clientv3.Compare(clientv3.CreateRevision(term.key), "=", term.revision))
		otherwise = append(otherwise, clientv3.OpGet(term.key, clientv3.WithCountOnly()))
	}
	reply, err := s.etcd.Txn(ctx).If(checks...).Then(writes...).Else(otherwise...).Commit()
	switch {
	case errors.Is(err, rpctypes.ErrRequestTooLarge):
		return problem.New(problem.Invalid, "the request is too large to store: the limit is 1.5 MiB")
	case err != nil:
		return fmt.Errorf("write the state: %w", err)
	case reply.Succeeded:
		return s.reach(ctx, reply.Header.Revision)
	case term != nil && reply.Responses[0].GetResponseRange().GetCount() == 0:
		return ErrDeposed
	}
	if err := s.reach(ctx, draft.Index+1); err != nil {
		return err
	}
	return ErrConflict
}

func operations(draft *model.Draft) (checks []clientv3.Cmp, writes []clientv3.Op, err error) {
	for _, change := range draft.Changes() {
		key := statePrefix + change.Path
		checks = append(checks, clientv3.Compare(clientv3.ModRevision(key), "=", change.Expect))
		switch {
		case !change.Write:
		case change.Record != nil:
			value, err := encode(change.Record)
			if err != nil {
				return nil, nil, err
			}
			writes = append(writes, clientv3.OpPut(key, value))
		case change.Expect != 0:
			writes = append(writes, clientv3.OpDelete(key))
		}
	}
	return checks, writes, nil
}
