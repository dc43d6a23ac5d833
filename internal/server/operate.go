package server

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// Operable reaches a node from any server, for an operator who looks into it.
func (s *Server) Operable(id model.NodeID) (wire.Operable, error) { return s.node(id) }
