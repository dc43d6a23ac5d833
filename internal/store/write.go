package store

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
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
	checks, writes, err := s.operations(draft)
	if err != nil || len(writes) == 0 {
		return err
	}
	if err := s.cluster.room(); err != nil {
		return err
	}
	// A draft from before a restore rests on records that no longer count.
	checks = append(checks, clientv3.Compare(clientv3.ModRevision(s.keys.generation()), "<", draft.Index+1))
	if term != nil {
		checks = append(checks, s.inTerm(term.revision))
	}
	switch revision, err := s.transact(ctx, checks, writes...); {
	case err != nil || revision != 0:
		return err
	case term != nil && s.current().term != term.revision:
		return ErrDeposed
	default:
		return ErrConflict
	}
}

func (s *Store) operations(draft *model.Draft) (checks []clientv3.Cmp, writes []clientv3.Op, err error) {
	v, changes := s.current(), draft.Changes()
	if err := s.readable(v, changes); err != nil {
		return nil, nil, err
	}
	secret, err := s.writingKey(v)
	if err != nil {
		return nil, nil, err
	}
	checks, prefix := append(checks, s.sealingAt(v.sealing)), s.keys.records(v.generation)
	for _, change := range changes {
		key := prefix + change.Path
		checks = append(checks, clientv3.Compare(clientv3.ModRevision(key), "=", v.revisionOf(change.Path, change.Expect)))
		switch {
		case !change.Write:
		case change.Record != nil:
			value, err := encode(secret, change.Record)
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
