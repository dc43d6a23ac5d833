package store

import (
	"cmp"
	"context"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/seal"
)

// rewrite seals every record under the active key, those that a restore has left half written too.
// A record keeps its content to the byte, and its indexes.
func (s *Store) rewrite(ctx context.Context, v view) error {
	key, err := s.writingKey(v)
	if err != nil {
		return err
	}
	all, end := s.keys.generations(), clientv3.GetPrefixRangeEnd(s.keys.generations())
	plan := v.sealing
	for from, more := all, true; more; {
		reply, err := s.do(ctx, clientv3.OpGet(from, clientv3.WithRange(end), clientv3.WithLimit(batchRecords)))
		if err != nil {
			return err
		}
		page := reply.Get().Kvs
		done, err := s.rewriteSome(ctx, key, s.sealingAt(plan), page)
		if err != nil {
			return err
		}
		if done > 0 {
			from = string(page[done-1].Key) + "\x00"
		}
		more = reply.Get().More || done < len(page)
		if len(page) > 0 {
			plan.Rewritten = s.current().revision
		}
	}
	plan.Rewriting = false
	return s.putSealing(ctx, plan, clientv3.Compare(clientv3.ModRevision(s.keys.generation()), "<", v.revision+1))
}

// rewriteSome rewrites as many of the records as one transaction takes, and says how many that is.
func (s *Store) rewriteSome(ctx context.Context, key *seal.Key, still clientv3.Cmp, records []*mvccpb.KeyValue) (done int, _ error) {
	var writes []clientv3.Op
	size := 0
	for ; done < len(records) && len(writes) < batchRecords/4; done++ {
		kv := records[done]
		value, err := s.resealed(key, kv)
		if err != nil {
			return 0, err
		}
		if size += len(value); len(writes) > 0 && size > batchBytes {
			break
		}
		if value != "" {
			// A record that has changed meanwhile is under the active key already.
			unchanged := clientv3.Compare(clientv3.ModRevision(string(kv.Key)), "=", kv.ModRevision)
			writes = append(writes, clientv3.OpTxn([]clientv3.Cmp{unchanged}, []clientv3.Op{clientv3.OpPut(string(kv.Key), value)}, nil))
		}
	}
	if len(writes) == 0 {
		return done, nil
	}
	if err := s.cluster.room(); err != nil {
		return 0, err
	}
	revision, err := s.transact(ctx, []clientv3.Cmp{still}, writes...)
	if err == nil && revision == 0 {
		err = ErrConflict
	}
	return done, err
}

// resealed returns the value to store, or "" if the present one will do.
func (s *Store) resealed(key *seal.Key, kv *mvccpb.KeyValue) (string, error) {
	_, path, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), s.keys.generations()), "/")
	old, err := unwrap(path, kv.Value)
	if err != nil || old.Key == key.ID() {
		return "", err
	}
	body, err := old.body(s.keyring.Ring, path)
	if err != nil {
		return "", err
	}
	next, err := wrap(key, path, body)
	if err != nil {
		return "", err
	}
	next.Modified = cmp.Or(old.Modified, kv.ModRevision)
	return next.value()
}
