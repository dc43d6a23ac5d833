package server

import (
	"context"
	"maps"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// PutVariable stores the items, and returns the variable. With a check index it writes
// only over that version, where zero stands for none; otherwise it fails with
// [problem.Conflict], and returns the variable that is in the way.
func (s *Server) PutVariable(ctx context.Context, key model.VariableKey, items model.Secrets, check *int64) (*model.Variable, error) {
	var result *model.Variable
	state, err := s.store.Update(ctx, func(draft *model.Draft) (err error) {
		if result, err = checkedVariable(draft, key, check); err != nil || maps.Equal(result.Items, items) {
			return err
		}
		if why := draft.Enter(key.Namespace); why != nil {
			return why
		}
		now := time.Now()
		next := &model.Variable{Key: key, Items: items, Created: result.Created, Modified: now}
		if next.Created.IsZero() {
			next.Created = now
		}
		draft.Put(next)
		result = next
		return nil
	})
	// The index of a later write is not this caller's to build on.
	if stored := state.Variable(key); err == nil && stored != nil && stored.Modified.Equal(result.Modified) {
		result = stored
	}
	return result, err
}

// PurgeVariable removes the variable, if there is one. It checks as [Server.PutVariable] does.
func (s *Server) PurgeVariable(ctx context.Context, key model.VariableKey, check *int64) (found *model.Variable, err error) {
	_, err = s.store.Update(ctx, func(draft *model.Draft) (err error) {
		if found, err = checkedVariable(draft, key, check); err == nil {
			draft.Delete(found)
		}
		return err
	})
	return found, err
}

// checkedVariable returns an empty variable for one that is absent.
func checkedVariable(draft *model.Draft, key model.VariableKey, check *int64) (*model.Variable, error) {
	v := draft.Variable(key)
	if v == nil {
		v = &model.Variable{Key: key}
	}
	if check != nil && *check != v.ModifyIndex {
		return v, problem.New(problem.Conflict, "variable %q is at index %d, not %d", key.Path, v.ModifyIndex, *check)
	}
	return v, nil
}
