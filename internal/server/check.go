package server

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/check"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

const (
	// startPatience is how long a check waits for a plugin that may be starting.
	startPatience = 3 * time.Second
	// undoPatience is how long a check watches an undo that keeps failing. The servers go on without it.
	undoPatience = 3 * time.Second
)

// PluginCheck is the trial of a plugin on one node.
type PluginCheck struct {
	Namespace string
	Node      model.NodeID
	Spec      model.VolumeSpec
	// Tell gets the events, one at a time. No error is returned once it has been called.
	Tell func(model.CheckEvent)
}

// CheckPlugin takes a temporary volume through its whole life, as a job would: it is the
// ephemeral volume of a transfer's allocation. So the clean-up needs nothing from here (G6).
func (s *Server) CheckPlugin(ctx context.Context, c PluginCheck) error {
	if why := s.State().LacksNamespace(c.Namespace); why != nil {
		return why
	}
	node := s.State().Node(c.Node)
	if node == nil {
		return problem.New(problem.NotFound, "node %q not found", c.Node)
	}
	info, why := s.awaitCheckable(ctx, c)
	if why != nil {
		c.Tell(model.CheckEvent{Kind: model.CheckBegun, Text: node.Name})
		c.Tell(check.Failure(model.StepProbe, why))
		return nil
	}
	key := model.JobKey{Namespace: c.Namespace, ID: fmt.Sprintf("%s%.8s", check.Prefix, uuid.NewString())}
	// A write that its caller has given up on may still land, and nobody would stop the job.
	lasting := context.WithoutCancel(ctx)
	if err := s.submitTaskless(lasting, key, func(draft *model.Draft) (model.Group, *problem.Problem) {
		if why := draft.Recovering(); why != nil {
			return model.Group{}, why
		}
		return check.Group(key, c.Node, check.Spec(c.Spec)), draft.Enter(key.Namespace)
	}); err != nil {
		return err
	}
	c.Tell(model.CheckEvent{Kind: model.CheckBegun, Text: node.Name, Job: key.ID})
	c.Tell(check.Probed(info))
	run := &checkRun{Server: s, Progress: check.Progress{Job: key, Node: c.Node, Stages: info.Stages, Tell: c.Tell}}
	run.rise(ctx)

	stopping, cancel := context.WithTimeout(lasting, releasePatience)
	defer cancel()
	_, _ = s.StopJob(stopping, key, true) // This only hastens it.
	run.descend(ctx)
	return nil
}

func (s *Server) awaitCheckable(ctx context.Context, c PluginCheck) (info model.PluginInfo, why *problem.Problem) {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	why = problem.New(problem.NotFound, "node %q not found", c.Node)
	_, _ = s.Until(ctx, func(state model.State) bool { // The last answer stands.
		if node := state.Node(c.Node); node != nil {
			info, why = check.Ready(state, node, c.Spec.Plugin)
		}
		return why == nil || why.Code != problem.PluginUnhealthy
	})
	return info, why
}

type checkRun struct {
	*Server
	check.Progress
	// occupied is set if the volume has turned out to hold data.
	occupied bool
}

// rise returns at the first failure, or once the node has read what it wrote.
func (r *checkRun) rise(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var calling sync.WaitGroup
	defer calling.Wait()
	defer cancel()
	heard, broken := make(chan model.CheckEvent), make(chan error, 1)
	called, overdue := false, time.After(place.CheckPatience*2)
	for {
		state, changed := r.store.Watch()
		if !r.Rise(state) {
			return
		}
		r.Begin(r.Step())
		if a := r.Alloc(state); a != nil && !called {
			called = true
			calling.Go(func() { broken <- r.listen(ctx, a, heard) })
		}
		select {
		case event := <-heard:
			if event.Kind == model.CheckLeft {
				r.occupied = true
				r.protect(ctx, true)
				continue
			}
			if check.Empty(event) && !r.occupied {
				r.protect(ctx, false)
			}
			if !r.Hear(event) {
				return
			}
		case err := <-broken:
			if r.Rise(r.State()) {
				r.Fail(problem.From(err))
			}
			return
		case <-overdue:
			r.Fail(problem.New(problem.PluginUnanswered, "the step does not end"))
			return
		case <-ctx.Done():
			r.Fail(check.Interrupted())
			return
		case <-changed:
		}
	}
}

// listen passes on the node's events. The node holds the volume until ctx ends.
func (r *checkRun) listen(ctx context.Context, a *model.Alloc, heard chan<- model.CheckEvent) error {
	node, err := r.node(a.Node)
	if err != nil {
		return err
	}
	_, err = node.Transfer(ctx, wire.TransferRequest{Alloc: a.ID}, nil, func(chunk wire.Bytes) error {
		if len(chunk) == 0 {
			return nil
		}
		var event model.CheckEvent
		if err := json.Unmarshal(chunk, &event); err != nil {
			return fmt.Errorf("read the node's event: %w", err)
		}
		select {
		case heard <- event:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err == nil {
		return check.Interrupted()
	}
	return err
}

// protect stores whether the volume may be deleted, before the node lets go of it (G7).
// While that cannot be stored, neither can a delete.
func (r *checkRun) protect(ctx context.Context, keep bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workPatience)
	defer cancel()
	for r.decide(ctx, func(draft *model.Draft) *problem.Problem {
		if v := r.Volume(draft.State); v != nil && v.Spec.Protect != keep {
			next := *v
			next.Spec.Protect = keep
			draft.Put(&next)
		}
		return nil
	}) != nil && ctx.Err() == nil {
		<-time.After(waitsPause)
	}
}

// descend watches the clean-up for as long as it gets on, and somebody listens.
func (r *checkRun) descend(ctx context.Context) {
	var current model.Step
	var overdue <-chan time.Time
	failing := false
	for {
		state, changed := r.store.Watch()
		step, why := r.Descend(state)
		if step == "" {
			r.forgetSpared(ctx)
			return
		}
		if r.Begin(step); step != current {
			current, failing, overdue = step, false, time.After(place.CheckPatience)
		}
		if (why != nil || state.Down(r.Node)) && !failing {
			failing, overdue = true, time.After(undoPatience)
		}
		if v := r.Volume(state); v != nil && step.Undoes() && check.Refuses(why) {
			r.abandon(ctx, v)
		}
		select {
		case <-changed:
		case <-overdue:
			r.leave(r.State(), step)
			return
		case <-ctx.Done():
			return
		}
	}
}

// abandon does what `volume detach` would. The host must still show that nothing is mounted.
func (r *checkRun) abandon(ctx context.Context, v *model.Volume) {
	if at := r.State().Attachment(v.Handle(), r.Node); at != nil && !at.Abandon {
		// If this fails, the check says what is left.
		_ = r.decide(ctx, existing(v.Key, func(draft *model.Draft, v *model.Volume) *problem.Problem { return attach.Abandon(draft, v, r.Node) }))
	}
}

// forgetSpared drops the record of a volume that the clean-up has not deleted.
func (r *checkRun) forgetSpared(ctx context.Context) {
	v := r.Volume(r.State())
	if v == nil || !v.Exists() {
		return
	}
	var event model.CheckEvent
	switch {
	case v.Storage == nil:
		event = check.Event(model.CheckLeft, model.StepDelete, "the create may have had an effect. If the back end has a volume named %q, delete it", v.Spec.Name)
	case r.occupied:
		event = check.Spared(v.Storage.External)
	default:
		event = check.Unproven(v.Spec, v.Storage.External)
	}
	if r.decide(ctx, existing(v.Key, provision.Deregister)) != nil {
		event.Text += fmt.Sprintf("; `berth volume deregister %s` forgets it", v.Key.ID)
	}
	r.Tell(event)
}

func (r *checkRun) leave(state model.State, step model.Step) {
	switch v := r.Volume(state); {
	case v == nil:
		r.Tell(check.Event(model.CheckLeft, step, "job %q has not ended yet. Berth goes on with the clean-up.", r.Job.ID))
	case v.Spec.Protect:
		r.Tell(check.Event(model.CheckLeft, step, "the volume may hold data, so it is not deleted; `berth volume status %s` shows what is left.", v.Key.ID))
	case v.Storage == nil:
		r.Tell(check.Event(model.CheckLeft, step,
			"the create may have had an effect. Berth deletes what it made once the plugin answers; `berth volume deregister %s` gives up.", v.Key.ID))
	default:
		r.Tell(check.Event(model.CheckLeft, step, "Berth goes on with the clean-up; `berth volume status %s` shows how far it is.", v.Key.ID))
	}
}
