package volumes

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/lease"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

// leaseChanged follows a lapse or a revival.
func (m *Manager) leaseChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for v := range maps.Values(m.volumes) {
		if m.leased(v) {
			v.leaseChanges++
			v.nudge()
		}
	}
	m.announce()
}

// leased reports whether the volume is watched, or has to be. The caller holds the lock.
func (m *Manager) leased(v *volume) bool {
	at := m.assigned[v.handle].Attachment
	return at != nil && at.Lease || m.Lease.Find(v.handle) != nil
}

// lapsed reports whether the lease forbids mounting the volume and starting its users.
func (m *Manager) lapsed(v *volume) bool {
	if watch := m.Lease.Find(v.handle); watch != nil {
		return watch.Lapsed()
	}
	return m.leased(v) && !m.Lease.Held()
}

// guarded reports whether the lease lets a user of the volume start.
func (m *Manager) guarded(v *volume) bool {
	watch := m.Lease.Find(v.handle)
	return !m.leased(v) || watch != nil && !watch.Lapsed() && m.unstoppable(v) == nil
}

func (m *Manager) unstoppable(v *volume) *problem.Problem {
	if at := m.assigned[v.handle].Attachment; at == nil || !at.Lease {
		return nil
	}
	return v.unstoppable
}

// heedLease has a mount that has lapsed undone, and one that lacks its watch made again.
func (m *Manager) heedLease(v *volume) {
	switch watch := m.Lease.Find(v.handle); {
	case watch != nil && watch.Lapsed() && v.have.Stage != mounts.Absent:
		v.have.Stage = mounts.Spoiled
		fallthrough
	case watch != nil && watch.Lapsed():
		for id := range v.have.Published {
			v.have.Published[id] = mounts.Spoiled
		}
	case watch == nil && m.leased(v):
		for id, level := range v.have.Published {
			if level == mounts.Done {
				v.have.Published[id] = mounts.Uncertain
			}
		}
	}
}

// leaseWait says why the lease keeps the volume's users waiting, or returns nil.
func (m *Manager) leaseWait(v *volume) *problem.Problem {
	if m.lapsed(v) && !m.Lease.Held() {
		return leaseLapsed()
	}
	return m.unstoppable(v)
}

func leaseLapsed() *problem.Problem {
	return problem.New(problem.LeaseLapsed, "the node's lease has run out, so the volume may be another node's by now")
}

// judge says why the lease could not stop the writes to a volume that is there, or returns nil.
func judge(watch *lease.Watch, claim model.Claim) *problem.Problem {
	err := errors.New("it is a raw block device, which cannot be shut down")
	if claim.Capability.Attachment != model.BlockDevice {
		err = watch.Scope().Mounts.Unstoppable()
	}
	if err == nil {
		return nil
	}
	return problem.New(problem.VolumeMismatch, `failover = "lease" cannot stop the writes to this volume: %v`, err).
		Fix("Stop the job, then remove the cause or take `failover` out of the volume's spec, and run the job again.").
		At(claim.Volume.ID, "", string(model.StepVerify))
}

func (m *Manager) scope(record journal.Mount) lease.Scope {
	return lease.Scope{
		Handle: record.Handle, Users: slices.Collect(maps.Keys(record.Targets)),
		Mounts: mount.Footprint{
			Staging: record.Staging, Targets: slices.Collect(maps.Values(record.Targets)), PluginData: m.Root.PluginData(record.Handle.Plugin),
		},
	}
}

// callGuarded stages or publishes under the watchdog's eye, since even a mount writes.
func (m *Manager) callGuarded(ctx context.Context, s *step, dir model.HostPath) *problem.Problem {
	scope := m.scope(s.after)
	// A publish of what is staged is only a bind.
	if s.action.Step == model.StepStage || s.after.Staging == "" {
		scope.Mounter = s.endpoint.Alloc
	}
	watch, err := m.Lease.Guard(scope)
	if errors.Is(err, lease.ErrLapsed) {
		return leaseLapsed()
	} else if err != nil {
		return problem.New(problem.NodeFault, "%v", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer watch.AfterLapse(cancel)()
	why := m.call(ctx, s, dir)
	if why != nil {
		return why // The plugin may still be at work, on this call or an earlier one.
	}
	if err := watch.Rescope(m.scope(s.after)); err != nil {
		return problem.New(problem.NodeFault, "%v", err)
	}
	return nil
}

// beforeUndo makes sure that an unmount has nothing left to write: it could not be
// stopped if the lease ran out meanwhile.
func (m *Manager) beforeUndo(ctx context.Context, s *step) *problem.Problem {
	watch := m.Lease.Find(s.after.Handle)
	if watch == nil {
		return nil
	}
	if !watch.Lapsed() && s.after.Empty() {
		if err := watch.Scope().Mounts.Flush(ctx); err != nil {
			return problem.New(problem.StillMounted, "the volume is still writing: %v", err)
		}
	}
	if watch.Lapsed() {
		if err := watch.Swept(ctx); err != nil {
			return problem.New(problem.StillMounted, "%v", err)
		}
	}
	return nil
}

// afterUndo takes what is gone out of the watch, and ends that with the last mount.
func (m *Manager) afterUndo(ctx context.Context, s *step) error {
	watch := m.Lease.Find(s.after.Handle)
	if watch == nil {
		return nil
	}
	if s.after.Empty() {
		return watch.End(ctx)
	}
	scope := m.scope(s.after)
	scope.Mounter = watch.Scope().Mounter
	return watch.Rescope(scope)
}
