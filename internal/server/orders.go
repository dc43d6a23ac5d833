package server

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/problem"
)

// answerPatience is how long a node that is said to be off gets to show otherwise.
const answerPatience = 2 * time.Second

// DrainNode starts or changes a drain, or with nil calls it off. A node that was being
// drained stays ineligible unless reopen is set.
func (s *Server) DrainNode(ctx context.Context, id model.NodeID, drain *model.Drain, reopen bool) (*model.NodeOrder, error) {
	return s.order(ctx, id, func(order *model.NodeOrder) *problem.Problem {
		order.Drain, order.Ineligible = drain, drain != nil || order.Ineligible && !reopen
		return nil
	})
}

// SetEligible says whether the node takes new allocations.
func (s *Server) SetEligible(ctx context.Context, id model.NodeID, eligible bool) (*model.NodeOrder, error) {
	return s.order(ctx, id, func(order *model.NodeOrder) *problem.Problem {
		if eligible && order.Drain != nil {
			return problem.New(problem.Conflict, "the node is being drained").Fix("`berth node drain -disable` calls that off.")
		}
		order.Ineligible = !eligible
		return nil
	})
}

func (s *Server) order(ctx context.Context, id model.NodeID, change func(*model.NodeOrder) *problem.Problem) (*model.NodeOrder, error) {
	err := s.onNode(ctx, id, func(draft *model.Draft, _ *model.Node) *problem.Problem {
		order := *draft.Order(id)
		why := change(&order)
		draft.Put(&order)
		return why
	})
	return s.State().Order(id), err
}

// FenceNode records an operator's word that the node's machine is off, which frees its
// volumes. A node that still answers is plainly not.
func (s *Server) FenceNode(ctx context.Context, id model.NodeID) error {
	meant, answers := s.State().Node(id), s.answers(ctx, id)
	return s.onNode(ctx, id, func(draft *model.Draft, n *model.Node) *problem.Problem {
		// An agent that has arrived since the operator spoke has answered too.
		if answers || meant == nil || meant.Home != n.Home {
			return problem.New(problem.Conflict, "node %s still answers, so its machine is not off", n.Name).
				Fix("`berth node drain -enable %s` moves its work safely.", n.Name)
		}
		presence.Fence(draft, n, time.Now())
		return nil
	})
}

// answers asks the node for the load of no allocation, which it refuses if it can.
func (s *Server) answers(ctx context.Context, id model.NodeID) bool {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	node, err := s.node(id)
	if err == nil {
		_, err = node.Load(ctx, "")
	}
	return err == nil || problem.Is(err, problem.NotFound)
}

// PurgeNode forgets a node that is down. It returns once the node is gone.
func (s *Server) PurgeNode(ctx context.Context, id model.NodeID) error {
	if err := s.onNode(ctx, id, presence.Purge); err != nil {
		return err
	}
	return s.awaitPurge(ctx, id)
}

func (s *Server) awaitPurge(ctx context.Context, id model.NodeID) error {
	ctx, cancel := context.WithTimeout(ctx, detachPatience)
	defer cancel()
	switch state, err := s.store.Follow(ctx, func(state model.State) bool { return !state.Down(id) }); {
	case err != nil && state.Recovery() != nil:
		why := state.Recovering()
		why.Message = fmt.Sprintf("node %s is not forgotten yet: %s", state.NodeName(id), why.Message)
		return why
	case err != nil:
		return problem.New(problem.Unavailable, "node %s is not forgotten yet", state.NodeName(id)).
			Fix("`berth node status` shows what holds it; Berth keeps trying.")
	case state.Node(id) != nil:
		return problem.New(problem.Conflict, "node %s came back", state.NodeName(id))
	default:
		return nil
	}
}

func (s *Server) onNode(ctx context.Context, id model.NodeID, decision func(*model.Draft, *model.Node) *problem.Problem) error {
	_, err := s.store.Update(ctx, func(draft *model.Draft) error {
		n := draft.Node(id)
		if n == nil {
			return problem.New(problem.NotFound, "node %q not found", id)
		}
		if why := decision(draft, n); why != nil {
			return why
		}
		return nil
	})
	return err
}
