package server

import (
	"context"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/tenancy"
	"github.com/berth-project/berth/internal/problem"
)

// ApplyNamespace makes or changes a namespace.
func (s *Server) ApplyNamespace(ctx context.Context, n model.Namespace) error {
	return s.decide(ctx, func(draft *model.Draft) *problem.Problem { return tenancy.ApplyNamespace(draft, n) })
}

// DeleteNamespace removes a namespace that holds nothing.
func (s *Server) DeleteNamespace(ctx context.Context, name string) error {
	return s.decide(ctx, func(draft *model.Draft) *problem.Problem { return tenancy.DeleteNamespace(draft, name) })
}

// ApplyPool makes or changes a node pool.
func (s *Server) ApplyPool(ctx context.Context, p model.NodePool) error {
	return s.decide(ctx, func(draft *model.Draft) *problem.Problem { return tenancy.ApplyPool(draft, p) })
}

// DeletePool removes a node pool that nothing uses.
func (s *Server) DeletePool(ctx context.Context, name string) error {
	return s.decide(ctx, func(draft *model.Draft) *problem.Problem { return tenancy.DeletePool(draft, name) })
}
