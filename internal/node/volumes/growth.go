package volumes

import (
	"cmp"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

// owesGrowth is asked of every volume at every change, and is far cheaper than its situation.
func (m *Manager) owesGrowth(v *volume) bool {
	a := m.assigned[v.handle]
	return a.Attachment != nil && a.Guard != nil && a.Guard.Grow.Bytes > max(a.Attachment.Grown, v.have.Grown)
}

// wantGrowth adds the extension that the node owes, and where it could be done.
func (m *Manager) wantGrowth(v *volume, s *situation) {
	if !m.owesGrowth(v) {
		return
	}
	at := s.attachment
	s.want.Grow = m.assigned[v.handle].Guard.Grow
	access := at.Capability.Access
	s.want.WritableStage = at.Capability.Attachment == model.FileSystem && !at.ReadOnly &&
		access != model.SingleNodeReader && access != model.MultiNodeReader
	for _, id := range s.want.Users {
		// A device is only read anew, which needs no leave to write.
		if !claimOn(m.users[id].alloc, v.handle).ReadOnly || at.Capability.Attachment == model.BlockDevice {
			s.want.Writers = append(s.want.Writers, id)
		}
	}
}

// waiveGrowth counts an extension as done if the plugin has no part in it on the node (C45).
func (m *Manager) waiveGrowth(v *volume, s situation) {
	if s.want.Grow.Bytes > v.have.Grown && s.noPlugin == nil && !s.endpoint.Info.NodeExpands {
		v.have.Grown = s.want.Grow.Bytes
		m.announce()
	}
}

// growing reports whether the volume's users wait for an extension. None waits for a plugin to make it.
func (m *Manager) growing(v *volume) bool {
	if !m.owesGrowth(v) {
		return false
	}
	s := m.situation(v)
	return s.noPlugin == nil && mounts.Growing(&v.have, s.want)
}

// growthProblem says why an extension that is owed has not been done, or returns nil.
func (m *Manager) growthProblem(v *volume) *problem.Problem {
	if !m.owesGrowth(v) {
		return nil
	}
	s := m.situation(v)
	if s.want.Grow.Bytes == 0 {
		return nil
	}
	why := cmp.Or(v.have.Attempts[mounts.Expand].Problem, s.noPlugin)
	if why == nil && len(s.want.Users) > 0 && len(s.want.Writers) == 0 && (!s.want.Stages || !s.want.WritableStage) {
		why = problem.New(problem.VolumeNotReady, "it is mounted read-only, so its filesystem grows at the next mount for writing")
	}
	if why == nil {
		return nil
	}
	return why.At(v.record.Volume.ID, m.NodeName, string(model.StepExpand))
}
