package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// tracePatience is for a node that is silent and not yet known to be down.
	tracePatience = time.Second
	longestTrace  = 1000
)

// Trace gathers the recent calls for a volume, under its ID or for its storage under another.
// The volume need not exist: its create may have been refused, or it may have been deleted.
func (s *Server) Trace(ctx context.Context, key model.VolumeKey) (*model.Trace, error) {
	ctx, cancel := context.WithTimeout(ctx, tracePatience)
	defer cancel()
	state, about := s.State(), model.Traced{Volume: key}
	volume := state.Volume(key)
	if volume != nil {
		about.Handle = volume.Handle()
	}
	trace := &model.Trace{Calls: []model.Exchange{}, Unreached: []string{}}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for n := range state.Nodes() {
		asking.Go(func() {
			calls, err := s.nodeTrace(ctx, state, n.ID, about)
			mu.Lock()
			defer mu.Unlock()
			if trace.Calls = append(trace.Calls, calls...); err != nil {
				trace.Unreached = append(trace.Unreached, n.Name)
			}
		})
	}
	asking.Wait()
	if (volume == nil || !volume.Exists()) && len(trace.Calls)+len(trace.Unreached) == 0 {
		return nil, problem.New(problem.NotFound, "volume %q not found, and no node remembers a call for it", key.ID)
	}
	slices.Sort(trace.Unreached)
	slices.SortStableFunc(trace.Calls, func(a, b model.Exchange) int { return a.At.Compare(b.At) })
	trace.Calls = newest(trace.Calls)
	return trace, nil
}

func (s *Server) nodeTrace(ctx context.Context, state model.State, id model.NodeID, about model.Traced) ([]model.Exchange, error) {
	if state.Absence(id) != nil {
		return nil, notConnected(state, id)
	}
	node, err := s.node(id)
	if err != nil {
		return nil, err
	}
	return node.Trace(ctx, about)
}

// newest cuts the calls of many nodes down to a trace's length, the periodic ones first.
func newest(calls []model.Exchange) []model.Exchange {
	excess := len(calls) - longestTrace
	calls = slices.DeleteFunc(calls, func(call model.Exchange) bool {
		if excess <= 0 || !call.Periodic {
			return false
		}
		excess--
		return true
	})
	return calls[max(excess, 0):]
}
