package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire/trust"
)

const (
	// Each server is asked every askEvery whether it leads, for searchTime at least.
	askEvery   = 150 * time.Millisecond
	searchTime = 2 * time.Second
	// probeTimeout covers a connection and that question.
	probeTimeout = 5 * time.Second
	// attemptTimeout is how long a leader may take over a request.
	attemptTimeout = 20 * time.Second
)

// search finds the leader by asking all servers at once, so that those which swallow
// packets, or wrongly believe that they lead, delay nothing.
type search[T any] struct {
	cluster trust.Fingerprint
	// byToken is set if only the join token names the cluster.
	byToken bool
	own     *tls.Certificate
	// configured are the addresses that somebody has vouched for. A learnt one may by
	// now be another cluster's.
	configured, learnt []string
	// skip names a server that is not to be tried.
	skip string
	// try makes the request of a server that says it leads. Its ctx ends with the search.
	try func(context.Context, *conn) (T, error)

	began time.Time

	mu sync.Mutex
	// said holds each address that is being asked, with its last failure.
	said map[string]error
	// probed are those whose first probe has ended.
	probed map[string]bool
	// trying holds names, since several addresses may lead to one server.
	trying map[string]bool
	// heard is set once any server of the cluster has answered.
	heard bool
}

type outcome[T any] struct {
	value T
	conn  *conn
	err   error
}

// run returns the leader's answer, and the connection, which is the caller's to close.
func (s *search[T]) run(ctx context.Context) (value T, _ *conn, _ error) {
	s.said, s.probed, s.trying = map[string]error{}, map[string]bool{}, map[string]bool{}
	s.began = time.Now()
	asking, cancel := context.WithCancel(ctx)
	var askers sync.WaitGroup
	defer askers.Wait()
	defer cancel()
	done := make(chan outcome[T])
	var add func([]string)
	add = func(addrs []string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, addr := range addrs {
			if _, known := s.said[addr]; !known {
				s.said[addr] = errors.New("no answer")
				askers.Go(func() { s.ask(asking, addr, add, done) })
			}
		}
	}
	add(slices.Concat(s.configured, s.learnt))
	for limit := time.After(searchTime); ; limit = time.After(askEvery) {
		select {
		case o := <-done:
			return o.value, o.conn, o.err
		case <-ctx.Done():
			return value, nil, ctx.Err()
		case <-limit:
			if err := s.verdict(); err != nil {
				return value, nil, err
			}
		}
	}
}

// ask keeps asking one address, until it has an outcome or the search ends.
func (s *search[T]) ask(ctx context.Context, addr string, add func([]string), done chan<- outcome[T]) {
	var c *conn
	drop := func() {
		if c != nil {
			c.close()
			c = nil
		}
	}
	defer drop()
	for ; ctx.Err() == nil; pause(ctx, askEvery) {
		var where whereabouts
		var err error
		if c, where, err = s.probe(ctx, addr, c); err == nil {
			add(where.Servers)
			err = problem.New(problem.NotLeader, "it does not lead")
		}
		if s.note(addr, err, where) {
			var value T
			value, err = s.attempt(ctx, c)
			if !passing(err) {
				o := outcome[T]{value: value, err: err}
				if err == nil {
					o.conn = c
				}
				select {
				case done <- o:
					if err == nil {
						c = nil
					}
				case <-ctx.Done():
				}
				return
			}
			s.mu.Lock()
			s.said[addr] = err
			delete(s.trying, where.Name)
			s.mu.Unlock()
		}
		if !problem.Is(err, problem.NotLeader) && !problem.Is(err, problem.NoQuorum) {
			drop()
		}
	}
}

func (s *search[T]) probe(ctx context.Context, addr string, c *conn) (_ *conn, where whereabouts, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if c == nil {
		if c, err = dial(ctx, addr, trust.Dialing(s.cluster, s.own)); err != nil {
			return nil, where, err
		}
	}
	where, err = locateMethod.call(ctx, c, nothing{})
	return c, where, err
}

// note records a probe, and reports whether the server is to be tried.
func (s *search[T]) note(addr string, err error, where whereabouts) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.said[addr], s.probed[addr] = err, true
	s.heard = s.heard || problem.Is(err, problem.NotLeader) || problem.Is(err, problem.NoQuorum)
	if !where.Leading || where.Name == s.skip || s.trying[where.Name] {
		return false
	}
	s.trying[where.Name] = true
	return true
}

func (s *search[T]) attempt(ctx context.Context, c *conn) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return s.try(ctx, c)
}

// passing reports whether a request that has failed with err may succeed if it is repeated.
func passing(err error) bool {
	if err == nil {
		return false
	}
	return slices.Contains([]problem.Code{problem.NotLeader, problem.NoQuorum, problem.Unavailable, problem.Internal}, problem.From(err).Code)
}

// verdict says why no leader was found, or is nil while one may be about to answer.
func (s *search[T]) verdict() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.probed) < len(s.said) || len(s.trying) > 0 && !s.overdue() {
		return nil
	}
	for _, addr := range s.configured {
		if foreign, ok := errors.AsType[*trust.ForeignError](s.said[addr]); ok && !s.heard {
			return s.stray(addr, foreign.Cluster)
		}
	}
	var answers []string
	for _, addr := range slices.Sorted(maps.Keys(s.said)) {
		answers = append(answers, fmt.Sprintf("%s: %s", addr, problem.From(s.said[addr]).Summary()))
	}
	if s.heard {
		return problem.New(problem.NoQuorum, "found no leader (%s)", strings.Join(answers, "; "))
	}
	return problem.New(problem.Unavailable, "no server answers (%s)", strings.Join(answers, "; ")).
		Fix("Check that the servers run, and that their rpc port is open to this machine.")
}

// overdue keeps a leader that fails each attempt from prolonging the search for ever.
func (s *search[T]) overdue() bool { return time.Since(s.began) > searchTime+attemptTimeout }

func (s *search[T]) stray(addr string, theirs trust.Fingerprint) error {
	subject, wayOut := "this data directory", "Name the servers of its own cluster or, to join that one, give the agent an empty data directory."
	if s.byToken {
		subject, wayOut = "the join token", "Correct the servers' addresses, or copy server/join-token from that server's data directory."
	}
	return problem.New(problem.Untrusted, "the server at %s belongs to another cluster (%s) than %s (%s)", addr, theirs.Short(), subject, s.cluster.Short()).
		Fix("%s", wayOut)
}

// request makes one call to the leader.
func request[Request, Reply any](ctx context.Context, s *search[Reply], m method[Request, Reply], body Request) (Reply, error) {
	s.try = func(ctx context.Context, c *conn) (Reply, error) { return m.call(ctx, c, body) }
	reply, c, err := s.run(ctx)
	if err == nil {
		c.close()
	}
	return reply, err
}
