package server

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// pluginPatience is how long a request waits for a controller that is starting.
	pluginPatience = 30 * time.Second
	// workPatience is how long a request waits for its outcome. The work goes on without it.
	workPatience = 5 * time.Minute
	// detachPatience is how long a request waits for an abandoned attachment to go.
	detachPatience = 30 * time.Second
)

// ApplyVolume has the plugin create a volume, registers storage that exists already, or applies
// the spec to a volume that has been made so. It returns once that has finished, with any notices.
func (s *Server) ApplyVolume(ctx context.Context, request provision.Request) (*model.Volume, []string, error) {
	if why := s.State().LacksNamespace(request.Key.Namespace); why != nil {
		return nil, nil, why
	}
	s.awaitController(ctx, request.Spec.Plugin, func(state model.State) (why *problem.Problem) {
		if v := state.Volume(request.Key); request.Register || v != nil && v.Storage != nil {
			_, _, why = state.ControllerFor(provision.Errand(v, request.Spec))
		} else {
			_, why = provision.Creator(state, request.Spec)
		}
		return why
	})
	request.Work, request.Now = uuid.NewString(), time.Now()
	if err := s.work(ctx, request.Key, func(draft *model.Draft) *problem.Problem {
		return cmp.Or(draft.Enter(request.Key.Namespace), provision.Apply(draft, request))
	}); err != nil {
		return nil, nil, err
	}
	state := s.awaitApplied(ctx, request.Key)
	v := state.Volume(request.Key)
	if v == nil || v.Storage == nil {
		return nil, nil, problem.New(problem.Conflict, "volume %q was removed by another request", request.Key.ID)
	}
	notices := volumeNotices(state, v, request)
	switch why, _ := provision.Unapplied(state, v); {
	case why == nil:
	case v.Setback != nil:
		return nil, nil, why
	default:
		notices = append(notices, why.Error())
	}
	return v, notices, nil
}

// awaitApplied waits for as much of a growth or a modification as can happen now.
func (s *Server) awaitApplied(ctx context.Context, key model.VolumeKey) model.State {
	ctx, cancel := context.WithTimeout(ctx, workPatience)
	defer cancel()
	state, _ := s.store.Follow(ctx, func(state model.State) bool {
		v := state.Volume(key)
		if v == nil {
			return true
		}
		_, prompt := provision.Unapplied(state, v)
		return !prompt
	})
	return state
}

func volumeNotices(state model.State, v *model.Volume, request provision.Request) []string {
	var notices []string
	for other := range state.HandleVolumes(v.Handle()) {
		if other.Key != v.Key && other.Key.Namespace == v.Key.Namespace {
			notices = append(notices, fmt.Sprintf("volume %q is the same storage; the two share one set of users", other.Key.ID))
		}
	}
	_, controller, why := state.Controller(v.Spec.Plugin)
	if why == nil && !request.Register && !controller.Info.HasTopology && !v.Spec.Topology.Equal(nil) {
		notices = append(notices, fmt.Sprintf("topology_request was not sent: plugin %q has no topology", v.Spec.Plugin))
	}
	if why != nil && request.Register && !v.Spec.SkipValidation {
		notices = append(notices, fmt.Sprintf("the volume was not validated: plugin %q has no controller", v.Spec.Plugin))
	}
	return notices
}

// DeleteVolume destroys the volume's storage and forgets it. It returns once that has finished.
func (s *Server) DeleteVolume(ctx context.Context, key model.VolumeKey, secrets model.Secrets) error {
	if v := s.State().Volume(key); v != nil {
		s.awaitController(ctx, v.Spec.Plugin, func(state model.State) *problem.Problem {
			_, _, why := state.ControllerFor(provision.Errand(v, v.Spec))
			return why
		})
	}
	work := uuid.NewString()
	return s.work(ctx, key, existing(key, func(draft *model.Draft, v *model.Volume) *problem.Problem {
		return provision.Delete(draft, v, secrets, work)
	}))
}

// DeregisterVolume forgets the volume and leaves its storage as it is.
func (s *Server) DeregisterVolume(ctx context.Context, key model.VolumeKey) error {
	return s.decide(ctx, existing(key, provision.Deregister))
}

// AcceptVolume takes a changed filesystem as the volume's own, and so lets its users start.
func (s *Server) AcceptVolume(ctx context.Context, key model.VolumeKey) error {
	return s.decide(ctx, existing(key, attach.Accept))
}

// DetachVolume drops an attachment whose plugin refuses to undo it or whose node is gone,
// once there is evidence that nothing writes. It returns when the attachment is gone.
func (s *Server) DetachVolume(ctx context.Context, key model.VolumeKey, node model.NodeID) error {
	var abandoned *model.Attachment
	err := s.decide(ctx, existing(key, func(draft *model.Draft, v *model.Volume) *problem.Problem {
		abandoned = draft.Attachment(v.Handle(), node)
		return attach.Abandon(draft, v, node)
	}))
	if err != nil || abandoned == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, detachPatience)
	defer cancel()
	if _, err := s.store.Follow(ctx, func(state model.State) bool {
		at := state.Attachment(abandoned.Handle, node)
		return at == nil || at.ID != abandoned.ID || !at.Abandon
	}); err != nil {
		return problem.New(problem.Unavailable, "volume %q is not detached yet", key.ID).
			Fix("`berth volume status` shows what holds it; Berth keeps trying.")
	}
	return nil
}

// existing applies a decision to the volume with exactly that ID.
func existing(key model.VolumeKey, decision func(*model.Draft, *model.Volume) *problem.Problem) func(*model.Draft) *problem.Problem {
	return func(draft *model.Draft) *problem.Problem {
		v := draft.Volume(key)
		if v == nil || !v.Exists() {
			return problem.New(problem.NotFound, "volume %q not found", key.ID)
		}
		return decision(draft, v)
	}
}

func (s *Server) decide(ctx context.Context, decision func(*model.Draft) *problem.Problem) error {
	return s.administer(ctx, func(draft *model.Draft) *problem.Problem {
		if why := draft.Recovering(); why != nil {
			return why
		}
		return decision(draft)
	})
}

// work stores a decision on a volume, and waits for the outcome of any work that it
// leaves for the leader.
func (s *Server) work(ctx context.Context, key model.VolumeKey, decision func(*model.Draft) *problem.Problem) error {
	var work *model.VolumeWork
	if err := s.decide(ctx, func(draft *model.Draft) *problem.Problem {
		why := decision(draft)
		if work = nil; why == nil && draft.Volume(key) != nil {
			work = draft.Volume(key).Work
		}
		return why
	}); err != nil || work == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, workPatience)
	defer cancel()
	pending := func(v *model.Volume) bool { return v != nil && v.Work != nil && v.Work.ID == work.ID }
	state, err := s.store.Follow(ctx, func(state model.State) bool {
		v := state.Volume(key)
		return !pending(v) || v.Work.Stalled
	})
	switch v := state.Volume(key); {
	case err != nil:
		return problem.New(problem.PluginUnanswered, "the plugin has not finished").At(key.ID, "", string(work.Step))
	case pending(v):
		return v.Work.Problem
	case v != nil && v.Failure != nil && v.Failure.Work == work.ID:
		return new(v.Failure.Problem)
	default:
		return nil
	}
}

// awaitController gives a controller that is on its way some time to become healthy.
// If it does not, the decision that follows says so.
func (s *Server) awaitController(ctx context.Context, plugin model.PluginID, lack func(model.State) *problem.Problem) {
	ctx, cancel := context.WithTimeout(ctx, pluginPatience)
	defer cancel()
	_, _ = s.store.Follow(ctx, func(state model.State) bool {
		why := lack(state)
		return why == nil || why.Code == problem.NodeDown || !state.Declared(plugin, model.ControllerPlugin)
	})
}
