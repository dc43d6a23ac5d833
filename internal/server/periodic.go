package server

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/periodic"
	"github.com/berth-project/berth/internal/problem"
)

func launcher() periodic.Launcher {
	return periodic.Launcher{Now: time.Now(), NewID: uuid.NewString, Document: nomadcompat.ChildDocument}
}

// launch follows the schedules of periodic jobs. It lets the nodes report first, so that
// a child which ended during an outage does not count as running.
func (o *office) launch(ctx context.Context) {
	o.awaitNodes(ctx)
	for {
		state, changed := o.store.Watch()
		draft := model.NewDraft(state)
		wake, leading := o.commit(ctx, draft, launcher().Plan(draft))
		if !leading {
			return
		}
		select {
		case <-changed:
		case <-alarm(wake):
		case <-ctx.Done():
			return
		}
	}
}

// ForceLaunch launches a periodic job now, and returns the child.
func (s *Server) ForceLaunch(ctx context.Context, key model.JobKey) (child *model.Job, err error) {
	err = s.decide(ctx, func(draft *model.Draft) (why *problem.Problem) {
		child, why = launcher().Force(draft, key)
		return why
	})
	return child, err
}
