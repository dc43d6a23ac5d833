package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/problem"
)

// marks lends each transaction under way a key that no other is using.
type marks struct {
	mu     sync.Mutex
	prefix string
	made   int
	free   []string
}

func (m *marks) begin(prefix string) { m.prefix = prefix + "-" + rand.Text()[:8] + "/" }

func (m *marks) take() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := len(m.free) - 1; last >= 0 {
		key := m.free[last]
		m.free = m.free[:last]
		return key
	}
	m.made++
	return m.prefix + strconv.Itoa(m.made)
}

func (m *marks) give(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.free = append(m.free, key)
}

// transact makes the writes if the checks hold, and returns their revision, or zero if
// a check failed. Either way the view has by then caught up with that moment.
//
// However often the request is sent, it is decided once: the first copy to arrive puts
// the outcome in a mark, and the others find the mark changed and only read it.
func (s *Store) transact(ctx context.Context, checks []clientv3.Cmp, writes ...clientv3.Op) (int64, error) {
	key := s.marks.take()
	defer s.marks.give(key)
	for {
		id := rand.Text()
		made, refused := id+" made", id+" refused"
		decide := clientv3.OpTxn(checks,
			append([]clientv3.Op{clientv3.OpPut(key, made)}, writes...),
			[]clientv3.Op{clientv3.OpPut(key, refused)})
		mark, err := s.send(ctx, key, clientv3.OpTxn(
			[]clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "<", s.current().revision+1)},
			[]clientv3.Op{decide, clientv3.OpPut(s.keys.head(), ""), clientv3.OpGet(key)},
			[]clientv3.Op{clientv3.OpGet(key)}), made)
		if err != nil {
			return 0, err
		}
		err = s.reach(ctx, mark.ModRevision)
		switch outcome := string(mark.Value); {
		case outcome == made && err != nil:
			return 0, adding(err, "the write was stored")
		case outcome == made:
			return mark.ModRevision, nil
		case outcome == refused || err != nil:
			return 0, err
		}
		// The mark's previous user gave up, and its request arrived after all.
	}
}

// send returns the mark as the transaction left or found it.
func (s *Store) send(ctx context.Context, key string, txn clientv3.Op, made string) (*mvccpb.KeyValue, error) {
	reply, err := s.do(ctx, txn)
	switch {
	case err == nil:
		answers := reply.Txn().Responses
		return answers[len(answers)-1].GetResponseRange().Kvs[0], nil
	case errors.Is(err, rpctypes.ErrNoSpace):
		// etcd also says this of the write that took it over its quota.
		if reply, err = s.do(ctx, clientv3.OpGet(key)); err != nil {
			break
		}
		if marks := reply.Get().Kvs; len(marks) > 0 && string(marks[0].Value) == made {
			return marks[0], nil
		}
		return nil, overQuota("the write was not stored")
	case errors.Is(err, rpctypes.ErrRequestTooLarge) || status.Code(err) == codes.ResourceExhausted:
		return nil, problem.New(problem.Invalid, "the request is too large to store: the limit is 1.5 MiB")
	}
	return nil, adding(err, "the write may or may not have been stored")
}

// adding extends the message of the problem in err, since users see only that.
func adding(err error, words string) error {
	p, ok := errors.AsType[*problem.Problem](err)
	if !ok {
		return fmt.Errorf("%w; %s", err, words)
	}
	longer := *p
	longer.Message += "; " + words
	return &longer
}
