package server

import (
	"context"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// DrainNode starts or changes a drain, or with nil calls it off. A node that was being
// drained stays ineligible unless reopen is set.
func (s *Server) DrainNode(ctx context.Context, id model.NodeID, drain *model.Drain, reopen bool) (*model.NodeOrder, error) {
	return s.order(ctx, id, func(order *model.NodeOrder) error {
		order.Drain, order.Ineligible = drain, drain != nil || order.Ineligible && !reopen
		return nil
	})
}

// SetEligible says whether the node takes new allocations.
func (s *Server) SetEligible(ctx context.Context, id model.NodeID, eligible bool) (*model.NodeOrder, error) {
	return s.order(ctx, id, func(order *model.NodeOrder) error {
		if eligible && order.Drain != nil {
			return problem.New(problem.Conflict, "the node is being drained").Fix("`berth node drain -disable` calls that off.")
		}
		order.Ineligible = !eligible
		return nil
	})
}

func (s *Server) order(ctx context.Context, id model.NodeID, change func(*model.NodeOrder) error) (*model.NodeOrder, error) {
	state, err := s.store.Update(ctx, func(draft *model.Draft) error {
		if draft.Node(id) == nil {
			return problem.New(problem.NotFound, "node %q not found", id)
		}
		order := *draft.Order(id)
		if err := change(&order); err != nil {
			return err
		}
		draft.Put(&order)
		return nil
	})
	return state.Order(id), err
}
