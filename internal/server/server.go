// Package server takes users' requests and nodes' reports, and runs the leader's
// loops. The decisions are made in the plan packages; this one stores and performs them.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/collect"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire"
)

// troublePause is the wait after the store has failed.
const troublePause = time.Second

// Config describes a server.
type Config struct {
	Name string
	Log  *slog.Logger
	// DownAfter is how long a node may be silent. Zero is the default.
	DownAfter time.Duration
	// Keep says how long what has ended stays.
	Keep collect.Limits
	// Relay reaches a node through the leader. A server that is alone needs none.
	Relay func(model.NodeID) wire.Node
}

// Server is one Berth server. Every error that it returns for a bad request carries
// a problem with its code.
type Server struct {
	store   *store.Store
	config  Config
	log     *slog.Logger
	acl     atomic.Pointer[ACL]
	plugins *store.Memo[map[model.PluginID]*nomadcompat.PluginView]

	mu sync.Mutex
	// office is nil unless the server leads. officeChanged is closed and replaced with it.
	office        *office
	officeChanged chan struct{}
}

var _ wire.Server = (*Server)(nil)

// New returns a server.
func New(st *store.Store, config Config) *Server {
	config.DownAfter = cmp.Or(config.DownAfter, presence.DefaultPeriod)
	return &Server{store: st, config: config, log: config.Log, plugins: store.NewMemo(st, nomadcompat.NewPluginsView), officeChanged: make(chan struct{})}
}

// Run stands for leader, and runs the leader's loops in each term, until ctx ends.
func (s *Server) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.store.Lead(ctx, s.lead); err != nil {
			s.trouble(ctx, "cannot stand for leader", err)
		}
	}
}

// Leading reports whether this server takes the nodes' links.
func (s *Server) Leading() bool {
	o, _ := s.currentOffice()
	return o != nil
}

func (s *Server) currentOffice() (*office, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.office, s.officeChanged
}

func (s *Server) takeOffice(o *office) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.officeChanged)
	s.office, s.officeChanged = o, make(chan struct{})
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

// Plugins shows the latest state's plugins, which takes a look at every node when they have changed. The
// views are shared, and their ModifyIndex is that of the state in which they were made.
func (s *Server) Plugins() map[model.PluginID]*nomadcompat.PluginView { return s.plugins.Latest() }

// WaitPast returns a state newer than the index, or the latest one when ctx ends.
func (s *Server) WaitPast(ctx context.Context, index int64) model.State {
	state, _ := s.store.Until(ctx, func(state model.State) bool { return state.Index > index })
	return state
}

// Until returns the first state for which done is true, or the latest one and ctx's error.
func (s *Server) Until(ctx context.Context, done func(model.State) bool) (model.State, error) {
	return s.store.Until(ctx, done)
}

// clockCheck bounds a loop's wait for a time of day, since the clock may be set meanwhile.
const clockCheck = time.Minute

// alarm fires at the time or after [clockCheck], or never if the time is zero.
func alarm(at time.Time) <-chan time.Time {
	if at.IsZero() {
		return nil
	}
	return time.After(min(time.Until(at), clockCheck))
}
