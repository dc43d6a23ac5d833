package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/store"
)

type outcome struct {
	call    model.Call
	failure *problem.Problem
}

// control keeps attachments in line with claims, and makes every call to a
// controller. Each call has a goroutine, so a slow one delays only its own volume.
func (o *office) control(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for more := true; more; {
		if _, err := o.term.Update(ctx, func(draft *model.Draft) error {
			more = provision.Resume(draft) || attach.Resume(draft) || snapshot.Resume(draft)
			return nil
		}); err != nil {
			o.trouble(ctx, "cannot take up the last leader's work", err)
			return
		}
	}
	calls := model.NewCalls()
	outcomes := make(chan outcome)
	var planner attach.Planner
	for backlog := o.store.Backlog(ctx); ; {
		endWaiting(calls, outcomes)
		state, touch, changed := backlog.Take()
		planner.Notice(touch)
		var relinked <-chan struct{}
		calls.Linked, relinked = o.linked()
		now := time.Now()
		maps.DeleteFunc(calls.Attempts, func(subject string, _ model.Attempt) bool { return state.At(subject) == nil })
		attachCalls, attachRetry := attach.Calls(state, calls, now)
		volumeCalls, volumeRetry := provision.Calls(state, calls, now)
		snapshotCalls, snapshotRetry := snapshot.Calls(state, calls, now)
		for _, call := range slices.Concat(attachCalls, volumeCalls, snapshotCalls) {
			before := calls.Attempts[call.Subject()]
			running.Go(func() {
				select {
				case outcomes <- outcome{call, o.perform(ctx, call, before)}:
				case <-ctx.Done():
				}
			})
		}

		draft := model.NewDraft(state)
		planner.Plan(draft, uuid.NewString)
		wake := model.Earliest(provision.Collect(draft, now), model.Earliest(attachRetry, volumeRetry))
		wake = model.Earliest(wake, model.Earliest(snapshot.Plan(draft, now, uuid.NewString), snapshotRetry))
		wake, leading := o.commit(ctx, draft, wake)
		if !leading {
			return
		}
		select {
		case ended := <-outcomes:
			calls.End(ended.call, ended.failure, time.Now())
		case <-relinked:
		case <-changed:
		case <-alarm(wake):
		case <-ctx.Done():
			return
		}
	}
}

// endWaiting ends all the calls whose outcomes are in, so that they share one round.
func endWaiting(calls model.Calls, outcomes <-chan outcome) {
	for {
		select {
		case ended := <-outcomes:
			calls.End(ended.call, ended.failure, time.Now())
		default:
			return
		}
	}
}

// perform makes the call and stores its outcome. If that cannot be stored, the call
// counts as unanswered and is made again.
func (o *office) perform(ctx context.Context, call model.Call, before model.Attempt) *problem.Problem {
	reply, err := o.call(ctx, call)
	var failure *problem.Problem
	if err != nil {
		failure = problem.From(err)
	}
	if ctx.Err() != nil {
		return failure
	}
	if failure != nil {
		o.log.Warn("controller call failed", "step", call.Step, "record", call.Subject(), "error", failure.Summary())
	}
	now := time.Now()
	var attempt model.Attempt
	if failure != nil {
		attempt = before.Fail(call.Request, failure, now)
	}
	_, err = o.term.Update(ctx, func(draft *model.Draft) error {
		switch {
		case call.Attachment != nil:
			attach.Finish(draft, call, reply, attempt.Problem)
		case call.Snapshot != nil:
			snapshot.Finish(draft, call, reply, failure)
		case failure == nil:
			provision.Succeed(draft, call, reply, now)
		default:
			provision.Fail(draft, call, attempt.Problem, attempt.Failures, now)
		}
		return nil
	})
	if err == nil && failure == nil {
		return snapshot.Unready(call, reply)
	}
	if err == nil {
		return attempt.Problem
	}
	if !errors.Is(err, store.ErrDeposed) && ctx.Err() == nil {
		o.log.Error("cannot store a call's outcome", "step", call.Step, "record", call.Subject(), "error", err)
	}
	return problem.New(problem.PluginUnanswered, "%v", err)
}

// call first makes sure of the term. A plugin cannot tell leaders apart, and a deposed one
// that repeated a detach would take the storage from whoever has it by now.
func (o *office) call(ctx context.Context, call model.Call) (model.Reply, error) {
	if call.Lacks != nil {
		return model.Reply{}, call.Lacks
	}
	if err := o.term.Confirm(ctx); err != nil {
		return model.Reply{}, problem.New(problem.Unavailable, "this server cannot make sure that it leads: %v", err)
	}
	l := o.linkOf(call.Node)
	if l == nil {
		return model.Reply{}, notConnected(o.State(), call.Node)
	}
	return l.call(ctx, call)
}
