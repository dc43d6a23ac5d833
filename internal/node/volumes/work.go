package volumes

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/plugins"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

// slowCall is how long a call runs before it shows as a wait.
const slowCall = time.Second

// situation is what a volume's next action is decided from.
type situation struct {
	want mounts.Want
	// attachment is nil when the servers do not know the one that the journal has.
	attachment *model.Attachment
	endpoint   plugins.Endpoint
	// noPlugin is why there is no healthy endpoint.
	noPlugin *problem.Problem
	// leased is whether a mount needs a watch.
	leased bool
}

// situation gathers it. The caller holds the lock.
func (m *Manager) situation(v *volume) situation {
	s := m.outline(v)
	s.want.Request = s.endpoint.Epoch()
	if at := s.attachment; at != nil {
		s.want.Request += fmt.Sprint(at.Generation, at.Abandon, at.Users, v.leaseChanges)
	}
	return s
}

// outline is the situation without its request, which costs more than all the rest. It tells
// what is owed, and not what is due.
func (m *Manager) outline(v *volume) situation {
	var s situation
	s.endpoint, s.noPlugin = m.Plugins.Find(v.handle.Plugin, model.NodePlugin)
	s.want = mounts.Want{Stages: s.endpoint.Info.Stages, Running: map[model.AllocID]bool{}}
	for id := range v.have.Published {
		s.want.Running[id] = m.users[id] != nil && len(m.users[id].grips) > 0
	}
	at := m.assigned[v.handle].Attachment
	if at == nil || at.ID != v.record.Attachment {
		return s
	}
	s.attachment = at
	s.want.Attached, s.want.Once = at.Phase == model.Attached, at.Trial
	if s.leased = m.leased(v); m.lapsed(v) {
		return s // Without users nothing is mounted.
	}
	for _, id := range at.Users {
		if m.users[id] != nil {
			s.want.Users = append(s.want.Users, id)
		}
	}
	m.wantGrowth(v, &s)
	return s
}

// cannotCall says why there is no plugin to take the action, or returns nil.
func (s situation) cannotCall(action mounts.Action) *problem.Problem {
	if action.Step.Undoes() && s.endpoint.Client != nil {
		return nil
	}
	return s.noPlugin
}

func (s situation) abandons(action mounts.Action) bool {
	return s.attachment != nil && s.attachment.Abandon && action.Step.Undoes()
}

// step is an action that has been decided on, with all that performing it takes.
type step struct {
	situation
	action mounts.Action
	call   csiclient.NodeCall
	// after is the journal's record once the action has had its effect.
	after journal.Mount
	// farewell takes a last sample first, unless it is nil.
	farewell *inquiry
}

// work performs one volume's actions, one at a time, until nothing is left of it.
func (m *Manager) work(ctx context.Context, v *volume) {
	for ctx.Err() == nil {
		next, wake, gone := m.decide(v)
		if gone {
			return
		}
		if next != nil {
			m.run(ctx, v, next)
			continue
		}
		var retry <-chan time.Time
		if !wake.IsZero() {
			retry = time.After(time.Until(wake))
		}
		select {
		case <-v.wake:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// decide picks the next action and marks it as begun under one lock, so that nothing
// can be reported as released in between.
func (m *Manager) decide(v *volume) (next *step, wake time.Time, gone bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at := m.assigned[v.handle].Attachment; v.have.Nothing() && at == nil {
		delete(m.volumes, v.handle)
		return nil, time.Time{}, true
	} else if v.have.Nothing() && at.ID != v.record.Attachment {
		v.record = emptyRecord(at)
		v.have, v.filesystem, v.written = mounts.NewHave(), nil, false
		v.health, v.usage = health{}, usage{}
		m.announce()
	}
	m.heedLease(v)
	s := m.situation(v)
	m.waiveGrowth(v, s)
	action, ok, wake := mounts.Next(&v.have, s.want, time.Now())
	if !ok || s.cannotCall(action) != nil && !s.abandons(action) {
		return nil, wake, false
	}
	farewell := m.farewell(v, action)
	v.have.Begin(action)
	next = m.describe(v, s, action)
	next.farewell, v.stepping = farewell, true
	return next, time.Time{}, false
}

func (m *Manager) describe(v *volume, s situation, action mounts.Action) *step {
	next := &step{situation: s, action: action, after: v.record}
	next.after.Targets = map[model.AllocID]model.HostPath{}
	maps.Copy(next.after.Targets, v.record.Targets)
	next.call = csiclient.NodeCall{
		Step: action.Step, Attachment: s.attachment, Staging: v.record.Staging, Target: v.record.Targets[action.Alloc],
	}
	if s.attachment == nil {
		next.call.Attachment = &model.Attachment{Handle: v.handle, Volume: v.record.Volume}
	}
	switch action.Step {
	case model.StepStage:
		next.call.Staging = m.Root.Staging(v.handle)
		next.after.Staging = next.call.Staging
		v.record = next.after
	case model.StepPublish:
		next.call.Target = m.Root.Target(v.handle, action.Alloc)
		next.call.ReadOnly = claimOn(m.users[action.Alloc].alloc, v.handle).ReadOnly
		next.after.Targets[action.Alloc] = next.call.Target
		v.record = next.after
	case model.StepExpand:
		writer, _ := mounts.GrowsAt(&v.have, s.want)
		next.call.Target, next.call.Grow = v.record.Targets[writer], s.want.Grow
	case model.StepUnpublish:
		delete(next.after.Targets, action.Alloc)
	case model.StepUnstage:
		next.after.Staging = ""
	default:
	}
	return next
}

func claimOn(a *model.Alloc, h model.Handle) model.Claim {
	for _, claim := range a.Claims {
		if claim.Handle == h {
			return claim
		}
	}
	return model.Claim{ReadOnly: true}
}

// run performs the step and records its outcome.
func (m *Manager) run(ctx context.Context, v *volume, next *step) {
	if next.farewell != nil {
		m.sampleLast(ctx, v, next.farewell)
	}
	done := make(chan *problem.Problem)
	go func() { done <- m.perform(ctx, next) }()
	var why *problem.Problem
	select {
	case why = <-done:
	case <-time.After(slowCall):
		m.mu.Lock()
		v.slow = &next.action
		m.announce()
		m.mu.Unlock()
		why = <-done
	}
	blocked := why != nil && v.blocked(ctx, next)

	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.announce()
	v.slow, v.stepping = nil, false
	if why == nil {
		v.record = next.after
		v.have.Succeed(next.action)
		v.have.Grown = max(v.have.Grown, next.call.Grow.Bytes)
		if v.have.Nothing() {
			v.unstoppable = nil
		}
		if len(v.have.Published) == 0 {
			v.health.sight, v.health.asked = model.Sight{}, time.Time{}
		}
		if next.action == mounts.Expand {
			v.usage.asked = time.Time{}
		}
		return
	}
	why = why.At(v.record.Volume.ID, m.NodeName, string(next.action.Step))
	v.have.Fail(next.action, next.want.RequestFor(next.action), why, time.Now())
	if blocked {
		v.have.Blocked(next.action, m.situation(v).want)
	}
	if ctx.Err() == nil {
		m.Log.Warn("node call failed", "error", why.Summary())
	}
}
