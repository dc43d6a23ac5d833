package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/berth-project/berth/internal/problem"
)

const joinPatience = 30 * time.Second

// reconfigure repeats a change of membership until done is true. Raft drops one without
// a word while another is under way.
func (e *embedded) reconfigure(ctx context.Context, done func() bool, change func(context.Context) ([]*membership.Member, error)) error {
	ctx, cancel := context.WithTimeout(ctx, e.patience())
	defer cancel()
	for {
		try, cancel := context.WithTimeout(ctx, resendAfter)
		_, err := change(try)
		cancel()
		if err == nil || done() {
			return nil
		}
		if !sleep(ctx, retryPause) {
			return problem.New(problem.Unavailable, "the servers have not agreed on the change, and may still do so: %v", err).
				Fix("Check `berth server members`, and try again.")
		}
	}
}

func (e *embedded) add(ctx context.Context, newcomer Self) (Seat, error) {
	if ca, _ := os.ReadFile(e.config.TLS.CA); !bytes.Equal(ca, e.trusted) {
		return Seat{}, problem.New(problem.Conflict, "server %s has taken over another cluster's authority since it started", e.self.Name).
			Fix("Restart it once before adding servers.")
	}
	learners := 0
	for _, m := range e.server.Cluster().Members() {
		if known := described(m); m.IsLearner && known.Name == newcomer.Name && known.Addr == newcomer.Addr {
			// The newcomer starts over with no data, and raft would count on what it had.
			if err := e.drop(ctx, m.ID); err != nil {
				return Seat{}, err
			}
		} else if err := known.clash(newcomer); err != nil {
			return Seat{}, err
		} else if m.IsLearner {
			learners++
		}
	}
	if learners >= maxLearners {
		return Seat{}, problem.New(problem.Unavailable, "%d servers are joining already", learners).Fix("Try again in a minute.")
	}
	urls, err := peerURLs(newcomer.Addr)
	if err != nil {
		return Seat{}, err
	}
	m := membership.NewMemberAsLearner(newcomer.Name, urls, rand.Text(), nil)
	err = e.reconfigure(ctx, func() bool { return e.server.IsMemberExist(m.ID) },
		func(ctx context.Context) ([]*membership.Member, error) { return e.server.AddMember(ctx, *m) })
	if err != nil {
		return Seat{}, err
	}
	// etcd keeps addresses apart, but two newcomers may have asked for one name at once.
	for _, other := range e.server.Cluster().Members() {
		if err := described(other).clash(newcomer); err != nil && other.ID != m.ID {
			_ = e.drop(ctx, m.ID) // Otherwise it is evicted.
			return Seat{}, err
		}
	}
	return e.seat(), nil
}

func (e *embedded) drop(ctx context.Context, id types.ID) error {
	gone := func() bool {
		select {
		case <-e.server.StoppingNotify():
			return id == e.server.MemberID() && !errors.Is(e.Err(), errClosed)
		default:
			return !e.server.IsMemberExist(id)
		}
	}
	return e.reconfigure(ctx, gone, func(ctx context.Context) ([]*membership.Member, error) { return e.server.RemoveMember(ctx, uint64(id)) })
}

func (e *embedded) remove(ctx context.Context, name string) error {
	all := e.server.Cluster().Members()
	at := slices.IndexFunc(all, func(m *membership.Member) bool { return m.Name == name })
	if at < 0 {
		return nil
	}
	leaving := all[at]
	rest := slices.DeleteFunc(e.voters(), func(m *membership.Member) bool { return m.ID == leaving.ID })
	reports := e.survey(ctx, rest)
	delete(reports, leaving.ID)
	if !leaving.IsLearner && len(reports) <= len(rest)/2 {
		return problem.New(problem.Conflict, "without %s only %d of %d servers would be running, which is no quorum", name, len(reports), len(rest)).
			Fix("Start or remove the failed servers first; `berth server members` lists them.")
	}
	e.handOver(ctx, leaving.ID)
	return e.drop(ctx, leaving.ID)
}

// handOver spares the cluster an election, if the member that is about to go leads etcd.
func (e *embedded) handOver(ctx context.Context, from types.ID) {
	if e.server.Leader() != from {
		return
	}
	voters := e.voters()
	reports := e.survey(ctx, voters)
	for _, m := range voters {
		if _, alive := reports[m.ID]; !alive || m.ID == from {
			continue
		}
		try, cancel := context.WithTimeout(ctx, handOverTimeout)
		_ = e.server.MoveLeader(try, uint64(from), uint64(m.ID))
		cancel()
		if e.server.Leader() != from {
			return
		}
	}
}

// join starts the member as a learner.
func (e *embedded) join(ctx context.Context) error {
	seat, err := e.config.Join(ctx)
	if err != nil {
		return err
	}
	if err := e.writeNote(memberNote{Joining: true}); err != nil {
		return err
	}
	for deadline := time.Now().Add(joinPatience); ; {
		if !slices.Contains(seat.Peers, Self{Name: e.self.Name, Addr: e.self.Addr}) {
			err = problem.New(problem.Conflict, "the cluster holds no seat for %s at %s", e.self.Name, e.self.Addr).
				Fix("Check that its servers use no external etcd, and start this one again.")
		} else if err = e.start(seat.Peers, false); err == nil {
			return nil
		}
		if len(seat.Peers) == 0 || problem.Is(err, problem.StoreFull) || time.Now().After(deadline) || !sleep(ctx, retryPause) {
			return fmt.Errorf("join the cluster: %w", err)
		}
		// etcd insists on the exact list of members, which changes when another one joins.
		for _, peer := range seat.Peers {
			if r, err := e.probe(ctx, peer.Addr); err == nil && len(r.Seat.Peers) > 1 {
				seat = r.Seat
				break
			}
		}
	}
}

// takeSeat gets a learner its vote, and a lone member its present address. A member
// promotes itself, which shows that it has caught up and that traffic flows both ways.
func (e *embedded) takeSeat(ctx context.Context) error {
	id := e.server.MemberID()
	for e.server.IsLearner() {
		try, cancel := context.WithTimeout(ctx, resendAfter)
		_, err := e.server.PromoteMember(try, uint64(id))
		cancel()
		if !sleep(ctx, retryPause/4) {
			return fmt.Errorf("wait for a vote: %w", cmp.Or(err, ctx.Err()))
		}
	}
	m := e.server.Cluster().Member(id)
	switch {
	case m == nil:
		return errRemoved
	case described(m).Addr == e.self.Addr:
		return nil
	case !e.alone():
		return e.moved(described(m).Addr)
	}
	m.PeerURLs = e.server.Cfg.PeerURLs.StringSlice()
	return e.reconfigure(ctx, func() bool { return false },
		func(ctx context.Context) ([]*membership.Member, error) { return e.server.UpdateMember(ctx, *m) })
}
