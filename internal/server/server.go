// Package server takes users' requests and nodes' reports, and runs the leader's
// loops. The decisions are made in the plan packages; this one stores and performs them.
package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire"
)

// troublePause is the wait after the store has failed.
const troublePause = time.Second

// Server is one Berth server. Every error that it returns for a bad request carries
// a problem with its code.
type Server struct {
	store *store.Store
	name  string
	log   *slog.Logger

	mu    sync.Mutex
	links map[model.NodeID]*link
	// linksChanged wakes the scheduler.
	linksChanged chan struct{}
}

var _ wire.Server = (*Server)(nil)

// New returns a server. Its name must be the same after a restart.
func New(st *store.Store, name string, log *slog.Logger) *Server {
	return &Server{store: st, name: name, log: log, links: map[model.NodeID]*link{}, linksChanged: make(chan struct{}, 1)}
}

// Run stands for leader, and runs the leader's loops in each term, until ctx ends.
func (s *Server) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.store.Lead(ctx, s.name, s.lead); err != nil {
			s.trouble(ctx, "cannot stand for leader", err)
		}
	}
}

func (s *Server) lead(ctx context.Context, term *store.Term) {
	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	loops.Go(func() { defer cancel(); s.schedule(ctx, term) })
	loops.Go(func() { defer cancel(); s.control(ctx, term) })
	loops.Wait()
}

// trouble logs a failure of the store, and pauses before the caller tries again.
func (s *Server) trouble(ctx context.Context, what string, err error) {
	if ctx.Err() != nil {
		return
	}
	s.log.Error(what, "error", err)
	select {
	case <-time.After(troublePause):
	case <-ctx.Done():
	}
}

// State returns the latest state.
func (s *Server) State() model.State { return s.store.State() }

// WaitPast returns a state newer than the index, or the latest one when ctx ends.
func (s *Server) WaitPast(ctx context.Context, index int64) model.State {
	state, _ := s.store.Until(ctx, func(state model.State) bool { return state.Index > index })
	return state
}

// Until returns the first state for which done is true, or the latest one and ctx's error.
func (s *Server) Until(ctx context.Context, done func(model.State) bool) (model.State, error) {
	return s.store.Until(ctx, done)
}

// alarm fires at the time, or never if that is zero.
func alarm(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(time.Until(at))
}
