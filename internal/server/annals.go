package server

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Together these keep a job's annals far below etcd's limit on a request.
const (
	keptScalings    = 50
	maxScalingBytes = 4 << 10
)

// annotate changes a copy of the job's annals. It depends on the job, so that no note outlives a purge.
// An incidental note is left out while some server could not read it, rather than hold up the rest of the change.
func (s *Server) annotate(ctx context.Context, key model.JobKey, incidental bool, change func(*model.Draft, *model.Job, *model.Annals) error) (model.State, error) {
	return s.store.Update(ctx, func(draft *model.Draft) error {
		job := draft.Job(key)
		if job == nil || job.Purged {
			return problem.New(problem.NotFound, "job %q not found", key.ID)
		}
		draft.DependOn(job)
		annals := *draft.Annals(key)
		if err := change(draft, job, &annals); err != nil {
			return err
		}
		if !incidental || s.store.Takes(&annals) {
			draft.Put(&annals)
		}
		return nil
	})
}

// MarkStable says whether a failed deployment may revert to the version, whatever became of its own.
func (s *Server) MarkStable(ctx context.Context, key model.JobKey, version uint64, stable bool) (marked *model.Job, _ error) {
	_, err := s.annotate(ctx, key, false, func(draft *model.Draft, job *model.Job, annals *model.Annals) error {
		spec := draft.Spec(key, version)
		if spec == nil {
			return problem.New(problem.NotFound, "job %q has no version %d; `berth job history` lists them", key.ID, version)
		}
		draft.DependOn(spec)
		marks := map[uint64]bool{}
		maps.Copy(marks, annals.Stable)
		maps.DeleteFunc(marks, func(version uint64, _ bool) bool { return draft.Spec(key, version) == nil })
		marks[version], annals.Stable, marked = stable, marks, job
		return nil
	})
	return marked, err
}

// ScaleJob records the request and, if it has a count, submits what scaled makes of the job in the same transaction.
func (s *Server) ScaleJob(ctx context.Context, key model.JobKey, checkIndex *int64, request model.Scaling,
	scaled func(model.State, *model.Job) (*model.JobSpec, error),
) (job *model.Job, notices []string, _ error) {
	if encoded, err := json.Marshal(request); err != nil || len(encoded) > maxScalingBytes {
		return nil, nil, problem.New(problem.Invalid, "the Message and Meta of a scaling request may have %d KiB in all", maxScalingBytes>>10)
	}
	state, err := s.annotate(ctx, key, request.Count != nil, func(draft *model.Draft, current *model.Job, annals *model.Annals) error {
		group := draft.Spec(key, current.Version).Group(request.Group)
		if group == nil {
			return problem.New(problem.Invalid, "job %q has no group %q", key.ID, request.Group)
		} else if err := enforceIndex(current, checkIndex); err != nil {
			return err
		}
		job, request.At, request.Previous = current, time.Now(), group.Count
		if request.Count != nil {
			spec, err := scaled(draft.State, current)
			if err == nil {
				job, notices, err = submit(draft, spec)
			}
			if err != nil {
				return err
			}
			request.Eval = job.Eval
		}
		annals.Scalings = slices.Concat([]model.Scaling{request}, annals.Scalings[:min(len(annals.Scalings), keptScalings-1)])
		return nil
	})
	if err != nil || request.Count == nil {
		return job, nil, err
	}
	return stored(state, job), notices, nil
}
