package server

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/problem"
)

// Steered is a deployment after an operator's change, and the evaluation that follows that up.
type Steered struct {
	Deployment *model.Deployment
	Eval       model.EvalID
}

// steer changes a deployment that has not ended.
func (s *Server) steer(ctx context.Context, id model.DeploymentID, change func(*model.Draft, *model.Deployment, model.EvalID) error) (Steered, error) {
	result := Steered{Eval: model.EvalID(uuid.NewString())}
	state, err := s.store.Update(ctx, func(draft *model.Draft) error {
		d := draft.Deployment(id)
		if d == nil {
			return problem.New(problem.NotFound, "deployment %q not found", id)
		} else if !d.Active() {
			return problem.New(problem.Conflict, "the deployment has ended: it is %s", d.Status).Fix("Submit the job again, or use `berth job revert`.")
		}
		draft.DependOn(d)
		draft.Put(&model.Evaluation{ID: result.Eval, Job: d.Job, Deployment: id, Created: time.Now()})
		err := change(draft, d, result.Eval)
		result.Deployment = draft.Deployment(id)
		return err
	})
	if err != nil {
		return Steered{}, err
	}
	if written := state.Deployment(id); written != nil {
		result.Deployment = written
	}
	return result, nil
}

// PromoteDeployment promotes the canaries of the groups, or of all if none is named.
func (s *Server) PromoteDeployment(ctx context.Context, id model.DeploymentID, groups []string) (Steered, error) {
	return s.steer(ctx, id, func(draft *model.Draft, d *model.Deployment, _ model.EvalID) error {
		if why := place.Promote(draft, d, groups, time.Now()); why != nil {
			return why
		}
		return nil
	})
}

// FailDeployment ends the deployment, and reverts the job if it asks for that.
func (s *Server) FailDeployment(ctx context.Context, id model.DeploymentID) (Steered, error) {
	return s.steer(ctx, id, func(draft *model.Draft, d *model.Deployment, eval model.EvalID) error {
		place.Fail(draft, d, "Deployment marked as failed", time.Now(), eval)
		return nil
	})
}

// PauseDeployment stops or resumes the spread of the new version.
func (s *Server) PauseDeployment(ctx context.Context, id model.DeploymentID, pause bool) (Steered, error) {
	return s.steer(ctx, id, func(draft *model.Draft, d *model.Deployment, _ model.EvalID) error {
		changed := *d
		changed.Status, changed.Changed = model.DeploymentRunning, time.Now()
		if pause {
			changed.Status = model.DeploymentPaused
		}
		draft.Put(&changed)
		return nil
	})
}

// SetHealth gives allocations of the deployment an operator's verdict.
func (s *Server) SetHealth(ctx context.Context, id model.DeploymentID, healthy, unhealthy []model.AllocID) (Steered, error) {
	const most = 40 // What one transaction holds.
	if n := len(healthy) + len(unhealthy); n == 0 || n > most {
		return Steered{}, problem.New(problem.Invalid, "name from 1 to %d allocations, not %d", most, n)
	}
	return s.steer(ctx, id, func(draft *model.Draft, _ *model.Deployment, _ model.EvalID) error {
		for _, alloc := range slices.Concat(healthy, unhealthy) {
			a := draft.Alloc(alloc)
			if a == nil || a.Deployment != id {
				return problem.New(problem.Invalid, "allocation %q is not part of the deployment", alloc)
			}
			judged := *a
			judged.Health = &model.Verdict{Healthy: true, At: time.Now()}
			if slices.Contains(unhealthy, alloc) {
				judged.Health.Healthy, judged.Health.Why = false, "an operator marked it as unhealthy"
			}
			draft.Put(&judged)
		}
		return nil
	})
}

// PlanJob says what submitting the spec would do to the state, and stores nothing.
// A node counts as connected unless it is known to be away.
func PlanJob(state model.State, spec *model.JobSpec) (preview *model.Preview, notices []string, err error) {
	draft := model.NewDraft(state)
	if _, notices, err = submit(draft, spec); err != nil {
		return nil, nil, err
	}
	present := map[model.NodeID]bool{}
	for n := range state.Nodes() {
		present[n.ID] = state.Absence(n.ID) == nil
	}
	return place.Preview(place.Input{State: draft.State, Connected: present, Now: time.Now(), NewID: uuid.NewString}, spec.Key), notices, nil
}
