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

// EvaluateJob has the scheduler answer anew. With force, failed allocations are replaced whatever their policy says.
func (s *Server) EvaluateJob(ctx context.Context, key model.JobKey, force bool) (*model.Evaluation, error) {
	id := model.EvalID(uuid.NewString())
	for {
		var more bool
		state, err := s.store.Update(ctx, func(draft *model.Draft) error {
			if job := draft.Job(key); job == nil || job.Purged {
				return problem.New(problem.NotFound, "job %q not found", key.ID)
			}
			for a := range draft.JobAllocs(key) {
				if force && !draft.Full() && !a.Stop && a.Replace == "" && a.Eval != id && draft.Status(a.ID).Phase == model.Failed {
					replace(draft, a, id)
				}
			}
			if more = draft.Full(); !more {
				draft.Put(&model.Evaluation{ID: id, Job: key, Created: time.Now()})
			}
			return nil
		})
		if err != nil {
			return nil, err
		} else if !more {
			return state.Eval(id), nil
		}
	}
}
