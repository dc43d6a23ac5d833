package server

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Dispatch stores the child that derive makes of a parameterized job. With a token that an
// earlier child has, it returns that one instead.
func (s *Server) Dispatch(ctx context.Context, key model.JobKey, token string, derive func(parent *model.JobSpec, id string) (*model.JobSpec, error)) (child *model.Job, err error) {
	state, err := s.store.Update(ctx, func(draft *model.Draft) error {
		parent, why := dispatchable(draft, key)
		if why != nil {
			return why
		}
		for child = range draft.Children(key) {
			if token != "" && draft.Spec(child.Key, child.Version).DispatchToken == token {
				return nil
			}
		}
		now := time.Now()
		spec, err := derive(draft.Spec(key, parent.Version), fmt.Sprintf("%s%s%d-%.8s", key.ID, model.DispatchInfix, now.Unix(), uuid.NewString()))
		if err != nil {
			return err
		}
		spec.Submitted, spec.DispatchToken = now, token
		draft.Put(spec)
		child = &model.Job{Key: spec.Key}
		evaluate(draft, child)
		if draft.DependOn(parent); token != "" {
			// Writing the parent makes two dispatches with one token conflict.
			draft.Put(new(*parent))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored(state, child), nil
}

func dispatchable(draft *model.Draft, key model.JobKey) (*model.Job, *problem.Problem) {
	switch job := draft.Job(key); {
	case job == nil || job.Purged:
		return nil, problem.New(problem.NotFound, "job %q not found", key.ID)
	case !draft.Spec(key, job.Version).Parameterized:
		return nil, problem.New(problem.Invalid, "job %q is not parameterized", key.ID).Fix("Submit it again to run it again.")
	case job.Stopped:
		return nil, problem.New(problem.Conflict, "job %q is stopped", key.ID).Fix("Submit it again first.")
	default:
		return job, draft.Recovering()
	}
}
