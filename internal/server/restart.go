package server

import (
	"context"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// Control has the node restart or signal an allocation's tasks, and returns their names.
func (s *Server) Control(ctx context.Context, id model.NodeID, request wire.Control) ([]string, error) {
	node, err := s.node(id)
	if err != nil {
		return nil, err
	}
	return node.Control(ctx, request)
}
