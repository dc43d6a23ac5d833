package server

import (
	"context"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/collect"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// collectPause lets the changes of a busy cluster gather, since nothing here is urgent.
	collectPause = time.Second
	// sweepPatience is how long a request waits for its sweep, which goes on without it.
	sweepPatience = time.Minute
)

// collect removes what has come of age.
func (o *office) collect(ctx context.Context) {
	planner := collect.Planner{Limits: o.config.Keep}
	for backlog := o.store.Backlog(ctx); ; {
		state, touch, changed := backlog.Take()
		planner.Notice(touch)
		draft, wake := planner.Plan(state, time.Now())
		wake, leading := o.commit(ctx, draft, wake)
		if !leading {
			return
		}
		select {
		case <-changed:
		case <-alarm(wake):
		case <-ctx.Done():
			return
		}
		if draft.Empty() {
			pause, cancel := context.WithTimeout(ctx, collectPause)
			_, _ = o.store.Follow(pause, func(state model.State) bool { return state.Sweep() != nil })
			cancel()
		}
	}
}

// Collect has the leader remove all that nothing needs, whatever its age, and waits for that.
func (s *Server) Collect(ctx context.Context) error {
	if err := s.decide(ctx, func(draft *model.Draft) *problem.Problem { draft.Put(new(model.Sweep)); return nil }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sweepPatience)
	defer cancel()
	if _, err := s.store.Follow(ctx, func(state model.State) bool { return state.Sweep() == nil }); err != nil {
		return problem.New(problem.Unavailable, "the collection has not finished").Fix("It goes on by itself.")
	}
	return nil
}
