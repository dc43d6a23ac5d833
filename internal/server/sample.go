package server

import (
	"context"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// samplePatience is how long a read waits for a node to measure a volume.
const samplePatience = time.Second

// Sample asks a node that has the storage how full it is now. It returns nil if none says in time.
func (s *Server) Sample(ctx context.Context, h model.Handle) *model.Sample {
	ctx, cancel := context.WithTimeout(ctx, samplePatience)
	defer cancel()
	state := s.State()
	for at := range state.HandleAttachments(h) {
		if at.Phase != model.Attached || state.Absence(at.Node) != nil || ctx.Err() != nil {
			continue
		}
		if node, err := s.node(at.Node); err == nil {
			if sample, err := node.Sample(ctx, h); err == nil && sample != nil {
				return sample
			}
		}
	}
	return nil
}
