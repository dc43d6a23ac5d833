package store

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-project/berth/internal/problem"
)

// Self describes a server. Its name and its address are unique in the cluster.
type Self struct {
	Name string
	// Addr is the host and port at which other servers and nodes reach it.
	Addr                          string
	HTTPAddr, Datacenter, Version string
	// Format is the newest [Format] of records that it reads. Those that read only the first do not say.
	Format int `json:",omitempty"`
}

func (s Self) encode() string {
	text, _ := json.Marshal(s) // Strings always encode.
	return string(text)
}

// clash says why a newcomer cannot be in one cluster with the server, or returns nil.
func (s Self) clash(newcomer Self) error {
	switch {
	case s.Name == newcomer.Name:
		return problem.New(problem.Conflict, "the cluster already has a server named %q, at %s", s.Name, s.Addr).
			Fix("Give the new server another name or, if it replaces that one, run `berth server remove %s` first.", s.Name)
	case s.Addr == newcomer.Addr:
		return problem.New(problem.Conflict, "the cluster already has a server at %s, named %q", s.Addr, s.Name).
			Fix("Advertise another address or, if the new server replaces that one, run `berth server remove %s` first.", s.Name)
	default:
		return nil
	}
}

// Member is a server as another one sees it. Of one that does not answer, only the
// name and the address may be known.
type Member struct {
	Self
	Alive bool
	// Voter is false while the server is joining.
	Voter  bool
	Leader bool
}

// Seat is what a new server needs to take its place.
type Seat struct {
	// Peers are all members, the new one included.
	Peers []Self
}

// TLSFiles are the paths of PEM files.
type TLSFiles struct{ CA, Cert, Key string }

// cluster is what differs between an embedded etcd and an external one.
type cluster interface {
	members(context.Context) []Member
	// others are the addresses of the other servers.
	others(context.Context) ([]string, error)
	add(context.Context, Self) (Seat, error)
	remove(ctx context.Context, name string) error
	// abandoned reports whether this server should replace the view's leader, and
	// keeps in heard when it last had no reason to.
	abandoned(ctx context.Context, v view, heard *time.Time) bool
	// mayLead is false if the view's leader is known not to be at work.
	mayLead(view) bool
	// alone reports whether this process holds etcd's only vote.
	alone() bool
	// reelected closes when etcd has a new leader. It is nil if that cannot be known.
	reelected() <-chan struct{}
	noQuorum() *problem.Problem
	// room says why no more records should be written, or returns nil.
	room() error
	// alarms are those that etcd has raised. While there is one, it takes no write.
	alarms(context.Context) ([]*etcdserverpb.AlarmMember, error)
	close()
}

// Self describes this server.
func (s *Store) Self() Self { return s.self }

// Health says, within two seconds, why this server could not take a write and have it
// acted on, or returns nil.
func (s *Store) Health(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Second, s.unanswered())
	defer cancel()
	if err := cmp.Or(s.Sync(ctx), s.cluster.room()); err != nil {
		return err
	}
	if err := s.alarmed(ctx); err != nil {
		return err
	}
	if _, known := s.Leader(); !known {
		return problem.New(problem.NotLeader, "no server leads at the moment")
	}
	return nil
}

func (s *Store) alarmed(ctx context.Context) error {
	alarms, err := s.cluster.alarms(ctx)
	switch {
	case err != nil || len(alarms) == 0:
		return err
	case alarms[0].Alarm == etcdserverpb.AlarmType_NOSPACE:
		return overQuota("takes no write")
	default:
		return problem.New(problem.Unavailable, "etcd has raised the alarm %s, and takes no write", alarms[0].Alarm)
	}
}

// Embeds reports whether this process is a member of etcd.
func (s *Store) Embeds() bool {
	_, ok := s.cluster.(*embedded)
	return ok
}

// Members lists the servers by name. It needs no quorum.
func (s *Store) Members(ctx context.Context) ([]Member, error) {
	members := s.cluster.members(ctx)
	leader, _ := s.Leader()
	for i := range members {
		members[i].Leader = members[i].Alive && members[i].Name == leader.Name
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members, ctx.Err()
}

// AddMember makes room for a new server. It may be repeated until that one has a vote.
func (s *Store) AddMember(ctx context.Context, newcomer Self) (Seat, error) {
	if err := newcomer.check(); err != nil {
		return Seat{}, err
	}
	if err := s.Sync(ctx); err != nil {
		return Seat{}, err
	}
	if err := s.admissible(newcomer); err != nil {
		return Seat{}, err
	}
	return s.cluster.add(ctx, newcomer)
}

// RemoveMember takes a server out of the cluster, unless the rest would have no quorum.
func (s *Store) RemoveMember(ctx context.Context, name string) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	members := s.cluster.members(ctx)
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Name == name }) {
		return problem.New(problem.NotFound, "the cluster has no server named %q", name).Fix("`berth server members` lists the servers.")
	}
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Name != name && m.Voter }) {
		return problem.New(problem.Conflict, "%s is the only server", name).Fix("Add another one first.")
	}
	return s.cluster.remove(ctx, name)
}

func (s Self) check() error {
	if _, err := peerURLs(s.Addr); err != nil || s.Name == "" {
		return problem.New(problem.Invalid, "a server needs a name and an address with a port, not %q and %q", s.Name, s.Addr)
	}
	return nil
}
