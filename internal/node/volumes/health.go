package volumes

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

const (
	firstProbe = time.Second
	// A plugin is asked about a volume that is well every healthPause, and otherwise in each round.
	healthPause = 15 * time.Second
	// askTimeout bounds a call that only looks, since any other call on the volume waits for it.
	askTimeout = 5 * time.Second
	// briefly bounds a look that an unmount or a restart waits for.
	briefly = time.Second
)

// health is what is known of a mounted volume.
type health struct {
	vigil mounts.Vigil
	// sight is the worst of the last round, and condition is the plugin's last word.
	sight     model.Sight
	condition model.Condition
	asked     time.Time
	// unanswered is set if the last health call failed, or got no turn.
	unanswered bool
	// repair is the reason for one that is under way, until a start has found the volume good.
	repair *problem.Problem
}

// monitor probes one volume until ctx ends (G8).
func (m *Manager) monitor(ctx context.Context, v *volume) {
	for pause := firstProbe; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		seen := m.probe(ctx, v)
		m.consult(ctx, v, seen)
		if ctx.Err() == nil {
			pause = m.conclude(v, seen)
		}
	}
}

// probe looks at the volume under each task that has it mounted.
func (m *Manager) probe(ctx context.Context, v *volume) map[*lookout]mounts.Seen {
	m.mu.Lock()
	seen := map[*lookout]mounts.Seen{}
	for l := range v.lookouts {
		seen[l] = mounts.Seen{}
	}
	m.mu.Unlock()
	for l := range seen {
		var s mounts.Seen
		if l.device {
			if err := mount.VerifyDevice(l.target); err != nil {
				// The task has a device node of its own, which does not depend on the host's.
				s = mounts.Seen{Host: model.Sight{State: model.MountGone, Words: err.Error()}, Task: model.Sight{State: model.MountAlive}}
			}
		} else {
			s.Host, s.Task = l.eye.Look(ctx, l.target, l.view)
		}
		seen[l] = s
	}
	return seen
}

// consult asks the plugin how the volume is and how full, when either is due.
func (m *Manager) consult(ctx context.Context, v *volume, seen map[*lookout]mounts.Seen) {
	m.mu.Lock()
	q := m.inquiry(v)
	due := v.health.condition.PluginSaid != "" || time.Since(v.health.asked) >= healthPause
	stale := time.Since(v.usage.asked) >= samplePause
	m.mu.Unlock()
	if q == nil {
		return
	}
	info := q.endpoint.Info
	stats := stale || due && info.StatsCondition && !info.NodeHealth
	for _, s := range seen {
		// Stats would hang in the plugin too, and keep the mount busy.
		stats = stats && s.Host.State != model.MountHung
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var condition model.Condition
	var sample *model.Sample
	answered := !info.NodeHealth
	if due && info.NodeHealth {
		q.inTurn(ctx, func() { condition, answered = q.endpoint.Client.VolumeHealth(ctx, q.call) })
	}
	if stats {
		var old model.Condition
		if sample, old = q.measure(ctx); info.StatsCondition && !info.NodeHealth {
			condition, due = old, true
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if stats {
		m.keep(v, sample, false)
	}
	if due {
		v.health.unanswered = !answered
		if v.health.asked = time.Now(); v.health.condition != condition {
			v.health.condition = condition
			m.Changed()
		}
	}
}

// conclude acts on a round, and returns the time until the next.
func (m *Manager) conclude(v *volume, seen map[*lookout]mounts.Seen) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, h := m.situation(v), &v.health
	round := mounts.Round{
		Seen: map[model.AllocID]mounts.Seen{}, Inaccessible: h.condition.Inaccessible, Unanswered: h.unanswered,
		Futile: s.noPlugin != nil || s.endpoint.Unreachable, Leased: s.leased,
	}
	for l, found := range seen {
		if v.lookouts[l] && v.have.Published[l.alloc] != mounts.Dead && !m.lapsed(v) {
			others := round.Seen[l.alloc]
			round.Seen[l.alloc] = mounts.Seen{Host: others.Host.Worse(found.Host), Task: others.Task.Worse(found.Task)}
		}
	}
	verdict := h.vigil.Judge(round, time.Now())
	if verdict.Worst.Words != h.sight.Words {
		m.Changed()
	}
	// A start ends a repair, but its users may have gone for good while others run on.
	if h.repair != nil && !v.have.Repairing() && len(round.Seen) > 0 && len(mounts.Owed(&v.have, s.want)) == 0 {
		h.repair = nil
		m.Changed()
	}
	if h.sight = verdict.Worst; len(verdict.Repair) > 0 {
		m.condemn(v, verdict.Repair, verdict.Delay)
	}
	return verdict.Pause
}

// condemn begins a repair: the allocations' tasks stop, and the work takes it from there.
func (m *Manager) condemn(v *volume, ids []model.AllocID, delay time.Duration) {
	h := &v.health
	cause := cmp.Or(h.sight.Words, "its plugin says "+h.condition.PluginSaid)
	h.repair = problem.New(problem.VolumeUnhealthy, "its mount is dead (%s), and is being made again", cause).
		Fix("Its tasks restart by themselves.").At(v.record.Volume.ID, m.NodeName, string(model.StepHealth))
	m.repairs++
	m.Log.Warn("repairing a dead mount", "error", h.repair.Summary())
	repair := model.Repair{Reason: fmt.Sprintf("the mount of volume %q is dead (%s)", v.record.Volume.ID, cause), Delay: delay}
	h.sight, h.asked = model.Sight{}, time.Time{}
	for _, id := range ids {
		v.have.Condemn(id)
		if u := m.users[id]; u != nil {
			for g := range u.grips {
				g.condemn(repair)
			}
		}
	}
	v.nudge()
	m.announce()
}

// healthProblem says what is wrong with the mount, or returns nil.
func (m *Manager) healthProblem(v *volume) *problem.Problem {
	h := &v.health
	var why *problem.Problem
	switch {
	case h.repair != nil:
		return h.repair
	case h.sight.State == model.MountHung:
		why = problem.New(problem.VolumeUnhealthy, "its mount hangs: %s", h.sight.Words).
			Fix("Check its server and the network. Its tasks are left running, and go on once it answers.")
	case h.sight.State == model.MountGone:
		why = problem.New(problem.VolumeUnhealthy, "%s", h.sight.Words).
			Fix("A task whose own mount works is left running, and the volume is mounted again before the next start.")
	case h.sight.State > model.MountAlive:
		why = problem.New(problem.VolumeUnhealthy, "its mount fails: %s", h.sight.Words).
			Fix("If that lasts, it is mounted again as soon as its plugin is healthy and reaches its back end.")
	case h.condition.PluginSaid != "":
		why = problem.New(problem.VolumeUnhealthy, "its node plugin says that it is not healthy")
	default:
		return nil
	}
	why.PluginSaid = h.condition.PluginSaid
	return why.At(v.record.Volume.ID, m.NodeName, string(model.StepHealth))
}

// deadAt reports whether there is a dead mount at the path.
func deadAt(ctx context.Context, eye *mount.Eye, path model.HostPath) (model.Sight, bool) {
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	sight, _ := eye.Look(ctx, path, mount.View{})
	return sight, sight.State == model.MountDead
}

// blocked reports whether a stage or a publish that has failed has a dead mount in its way.
func (v *volume) blocked(ctx context.Context, s *step) (dead bool) {
	if s.action.Step == model.StepStage || s.action.Step == model.StepPublish {
		_, dead = deadAt(ctx, &v.eye, cmp.Or(s.call.Target, s.call.Staging))
	}
	return dead
}
