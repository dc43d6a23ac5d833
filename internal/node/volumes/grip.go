package volumes

import (
	"context"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/plan/mounts"
)

// grip is the manager's side of a [Hold].
type grip struct {
	manager *Manager
	alloc   *model.Alloc
	// repair is set, once and under the manager's lock, before condemned is closed.
	repair    *model.Repair
	condemned chan struct{}
	// eye looks once the process has failed.
	eye mount.Eye
}

func (g *grip) condemn(repair model.Repair) {
	if g.repair == nil {
		g.repair = &repair
		close(g.condemned)
	}
}

// lookout is one volume under one live task.
type lookout struct {
	alloc  model.AllocID
	target model.HostPath
	device bool
	view   mount.View
	eye    mount.Eye
}

// Follow has the volumes probed where the process has them, by the names of their claims. It
// returns a repair once the process must stop for one, or nil when ctx ends.
func (h Hold) Follow(ctx context.Context, pid int, paths map[string][]model.TaskPath) *model.Repair {
	m, a := h.grip.manager, h.grip.alloc
	for _, claim := range a.Claims {
		if len(paths[claim.Name]) == 0 {
			continue
		}
		l := &lookout{
			alloc: a.ID, target: m.Root.Target(claim.Handle, a.ID), device: claim.Capability.Attachment == model.BlockDevice,
			view: mount.View{PID: pid, Paths: paths[claim.Name]},
		}
		defer m.post(claim.Handle, l)()
	}
	select {
	case <-h.grip.condemned:
		return h.grip.repair
	case <-ctx.Done():
		return nil
	}
}

func (m *Manager) post(handle model.Handle, l *lookout) (withdraw func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.volumes[handle]
	if v == nil {
		return func() {}
	}
	v.lookouts[l] = true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(v.lookouts, l)
	}
}

// Blame looks for a dead mount on which the process may have failed before a probe found it.
// It returns the repair that has then begun, or nil.
func (h Hold) Blame(ctx context.Context) *model.Repair {
	m, a := h.grip.manager, h.grip.alloc
	for _, claim := range a.Claims {
		m.mu.Lock()
		v := m.volumes[claim.Handle]
		m.mu.Unlock()
		if v == nil || claim.Capability.Attachment != model.FileSystem {
			continue
		}
		sight, dead := deadAt(ctx, &h.grip.eye, m.Root.Target(claim.Handle, a.ID))
		m.mu.Lock()
		if dead && v.have.Published[a.ID] != mounts.Dead && !m.lapsed(v) {
			v.health.sight = sight
			m.condemn(v, []model.AllocID{a.ID}, v.health.vigil.Repair(time.Now()))
		}
		m.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return h.grip.repair
}
