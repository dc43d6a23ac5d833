package server

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/store"
)

// relinkPatience covers the time in which a node gives up on the last leader.
const relinkPatience = 3 * time.Second

// schedule places allocations whenever the state or the set of nodes changes.
func (o *office) schedule(ctx context.Context) {
	o.awaitNodes(ctx)
	var planner place.Planner
	for backlog := o.store.Backlog(ctx); ; {
		state, touch, changed := backlog.Take()
		planner.Notice(touch)
		linked, relinked := o.linked()
		draft, wake := planner.Plan(place.Input{State: state, Connected: linked, Now: time.Now(), NewID: uuid.NewString})
		wake, leading := o.commit(ctx, draft, wake)
		if !leading {
			return
		}
		select {
		case <-changed:
		case <-relinked:
		case <-alarm(wake):
		case <-ctx.Done():
			return
		}
	}
}

// awaitNodes gives the nodes a moment to find a new leader, or the first to do so would get all the work.
func (o *office) awaitNodes(ctx context.Context) {
	for overdue := time.After(relinkPatience); ; {
		linked, relinked := o.linked()
		state, missing := o.State(), false
		for n := range state.Nodes() {
			missing = missing || !linked[n.ID] && state.Absence(n.ID) == nil
		}
		if !missing {
			return
		}
		select {
		case <-relinked:
		case <-overdue:
			return
		case <-ctx.Done():
			return
		}
	}
}

// commit writes a loop's draft. Success and conflict both change the state, which
// wakes the loop; any other failure brings its wake time forward.
func (o *office) commit(ctx context.Context, draft *model.Draft, wake time.Time) (_ time.Time, leading bool) {
	switch err := o.term.Commit(ctx, draft); {
	case errors.Is(err, store.ErrDeposed) || ctx.Err() != nil:
		return wake, false
	case err != nil && !errors.Is(err, store.ErrConflict):
		o.log.Error("cannot store a decision", "error", err)
		return model.Earliest(wake, time.Now().Add(troublePause)), true
	default:
		return wake, true
	}
}
