package server

import (
	"context"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// Linked returns the node as the leader's own link reaches it.
func (s *Server) Linked(id model.NodeID) (wire.Node, error) {
	o, _ := s.currentOffice()
	if o == nil {
		return nil, problem.New(problem.NotLeader, "server %s does not lead", s.config.Name)
	}
	if l := o.linkOf(id); l != nil {
		return l.node, nil
	}
	return nil, notConnected(s.State(), id)
}

func notConnected(state model.State, id model.NodeID) *problem.Problem {
	return problem.New(problem.Unavailable, "node %s is not connected", state.NodeName(id))
}

// node reaches a node from any server.
func (s *Server) node(id model.NodeID) (wire.Node, error) {
	node, err := s.Linked(id)
	if problem.Is(err, problem.NotLeader) && s.config.Relay != nil {
		return s.config.Relay(id), nil
	}
	return node, err
}

// Control has the node restart or signal an allocation's tasks, and returns their names.
func (s *Server) Control(ctx context.Context, id model.NodeID, request wire.Control) ([]string, error) {
	node, err := s.node(id)
	if err != nil {
		return nil, err
	}
	return node.Control(ctx, request)
}

// Operable reaches a node from any server, for an operator who looks into it.
func (s *Server) Operable(id model.NodeID) (wire.Operable, error) { return s.node(id) }

// Load measures an allocation's running tasks, by name.
func (s *Server) Load(ctx context.Context, a *model.Alloc) (map[string]model.Load, error) {
	node, err := s.node(a.Node)
	if err != nil {
		return nil, err
	}
	return node.Load(ctx, a.ID)
}

// Logs passes a task's output to emit.
func (s *Server) Logs(ctx context.Context, request wire.LogRequest, emit func(wire.LogChunk) error) error {
	state := s.State()
	a := state.Alloc(request.Alloc)
	if a == nil {
		return problem.New(problem.NotFound, "allocation %q not found", request.Alloc)
	}
	var names []string
	for _, task := range state.AllocGroup(a).Tasks {
		names = append(names, task.Name)
	}
	if !slices.Contains(names, request.Task) {
		return problem.New(problem.NotFound, "the allocation has no task %q; its tasks are %q", request.Task, names)
	}
	node, err := s.node(a.Node)
	if err != nil {
		return err
	}
	return node.Logs(ctx, request, emit)
}
