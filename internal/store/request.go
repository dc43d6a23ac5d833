package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/problem"
)

const (
	quorumPatience = 7 * time.Second
	// A lone member has no quorum to lose, and can only be slow.
	lonePatience = 30 * time.Second
	resendAfter  = time.Second
	retryPause   = 100 * time.Millisecond
)

func (s *Store) patience() time.Duration {
	if s.cluster.alone() {
		return lonePatience
	}
	return quorumPatience
}

func (s *Store) unanswered() *problem.Problem {
	if s.cluster.alone() {
		return problem.New(problem.Unavailable, "this server's disk does not answer").Fix("Check the disk and the machine's load.")
	}
	return s.cluster.noQuorum()
}

// do returns the first answer to a request, which must be safe to repeat. A request
// that went to a dead etcd leader is lost without a word, so do sends it again, and
// leaves the earlier copies running in case etcd is merely slow.
func (s *Store) do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.patience(), s.unanswered())
	defer cancel()
	type answer struct {
		reply clientv3.OpResponse
		err   error
	}
	answers := make(chan answer)
	for s.Err() == nil && ctx.Err() == nil {
		reelected := s.cluster.reelected()
		var resend <-chan time.Time
		if !s.cluster.alone() {
			resend = time.After(resendAfter)
		}
		go func() {
			reply, err := s.etcd.Do(ctx, op)
			select {
			case answers <- answer{reply, err}:
			case <-ctx.Done():
			}
		}()
		select {
		case a := <-answers:
			if a.err == nil || ctx.Err() == nil && !passing(a.err) {
				return a.reply, a.err
			}
			sleep(ctx, retryPause)
		case <-resend:
		case <-reelected:
		case <-ctx.Done():
		case <-s.Done():
		}
	}
	if err := s.Err(); err != nil {
		return clientv3.OpResponse{}, err
	}
	return clientv3.OpResponse{}, context.Cause(ctx)
}

// passing reports whether the same request may yet succeed.
func passing(err error) bool {
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	// Raft's own errors, such as a proposal dropped during a hand-over, have no code.
	return code == codes.Unavailable || code == codes.Unknown || code == codes.DeadlineExceeded || code == codes.Canceled ||
		errors.Is(err, rpctypes.ErrTooManyRequests)
}

// round is one linearizable read, shared by all who called Sync before it began.
type round struct {
	done chan struct{}
	err  error
}

// Sync returns once the state shows every write that any server had acknowledged
// when it was called.
func (s *Store) Sync(ctx context.Context) error {
	s.mu.Lock()
	if s.round == nil {
		s.round = &round{done: make(chan struct{})}
		s.syncWanted <- struct{}{} // There is room: each round takes its own signal.
	}
	r := s.round
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.err
	case <-time.After(s.patience()):
		return s.unanswered()
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.Done():
		return s.Err()
	}
}

func (s *Store) serveSyncs(ctx context.Context) {
	for {
		select {
		case <-s.syncWanted:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		r := s.round
		s.round = nil
		s.mu.Unlock()
		r.err = s.catchUp(ctx)
		close(r.done)
	}
}

func (s *Store) catchUp(ctx context.Context) error {
	seen := s.current().revision
	reply, err := s.do(ctx, clientv3.OpGet(s.keys.head()))
	if err != nil {
		return err
	}
	if head := reply.Get(); head.Header.Revision < seen {
		s.end(problem.New(problem.Unavailable, "etcd went back from revision %d to %d, as after a restore of its own", seen, head.Header.Revision).
			Fix("Start this server again, and restore a snapshot with `berth operator snapshot restore`."))
		return s.Err()
	} else if len(head.Kvs) > 0 {
		return s.reach(ctx, head.Kvs[0].ModRevision)
	}
	return nil
}
