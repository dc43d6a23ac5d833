package server

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// StopAlloc has the allocation stopped and, if its job still asks for one, another placed.
// One that has been stopped already stays as it is.
func (s *Server) StopAlloc(ctx context.Context, id model.AllocID) (model.EvalID, error) {
	eval := model.EvalID(uuid.NewString())
	_, err := s.store.Update(ctx, func(draft *model.Draft) error {
		a := draft.Alloc(id)
		if a == nil {
			return problem.New(problem.NotFound, "allocation %q not found", id)
		}
		if !a.Stop {
			replace(draft, a, eval)
		}
		draft.Put(&model.Evaluation{ID: eval, Job: a.Job, Created: time.Now()})
		return nil
	})
	return eval, err
}

func replace(draft *model.Draft, a *model.Alloc, eval model.EvalID) {
	marked := *a
	marked.Replace = eval
	draft.Put(&marked)
}
