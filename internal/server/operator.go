package server

import (
	"context"
	"io"

	"github.com/berth-project/berth/internal/store"
)

// Sync returns once the state shows every write that any server has acknowledged.
func (s *Server) Sync(ctx context.Context) error { return s.store.Sync(ctx) }

// Self describes this server.
func (s *Server) Self() store.Self { return s.store.Self() }

// Health says why this server could not take a write now, or returns nil.
func (s *Server) Health(ctx context.Context) error { return s.store.Health(ctx) }

// EmbedsEtcd reports whether this server is a member of etcd.
func (s *Server) EmbedsEtcd() bool { return s.store.Embeds() }

// Leader returns the leader, if this server knows of one.
func (s *Server) Leader() (store.Self, bool) { return s.store.Leader() }

// Members lists the servers. It needs no quorum.
func (s *Server) Members(ctx context.Context) ([]store.Member, error) { return s.store.Members(ctx) }

// RemoveMember takes a server out of the cluster.
func (s *Server) RemoveMember(ctx context.Context, name string) error {
	if err := s.store.RemoveMember(ctx, name); err != nil {
		return err
	}
	s.log.Info("removed a server", "server", name)
	return nil
}

// KeyState describes the keys that the state is encrypted with.
func (s *Server) KeyState() store.KeyState { return s.store.KeyState() }

// RotateKey has the state encrypted with a new key, and returns that.
func (s *Server) RotateKey(ctx context.Context) (store.KeyInfo, error) { return s.store.Rotate(ctx) }

// Save writes a snapshot. A stale one needs no quorum, and may be behind.
func (s *Server) Save(ctx context.Context, w io.Writer, stale bool) error {
	if stale {
		return s.store.SaveStale(ctx, w)
	}
	return s.store.Save(ctx, w)
}

// Restore replaces the state by a snapshot, and begins a recovery.
func (s *Server) Restore(ctx context.Context, r io.Reader) error {
	if err := s.store.Restore(ctx, r); err != nil {
		return err
	}
	s.log.Warn("restored a snapshot; nothing changes until the nodes have reported")
	return nil
}
