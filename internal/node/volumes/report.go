package volumes

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

// Reports describes each assigned attachment.
func (m *Manager) Reports() []model.AttachmentReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	var reports []model.AttachmentReport
	for handle, assigned := range m.assigned {
		v, at := m.volumes[handle], assigned.Attachment
		if v.record.Attachment != at.ID {
			continue
		}
		report := model.AttachmentReport{Handle: handle, ID: at.ID, Sample: v.usage.reported}
		if at.Unwanted() {
			report.Released, report.Problem = v.have.Nothing(), m.holdUp(v, "")
		} else {
			report.Filesystem, report.Written = v.filesystem, v.written
			report.Grown, report.Problem = v.have.Grown, cmp.Or(m.healthProblem(v), m.growthProblem(v))
		}
		reports = append(reports, report)
	}
	return reports
}

// Mounted lists the attachments of which something may be mounted, now or before the next
// assignment: the last one stays in force, although a restore may have undone it.
func (m *Manager) Mounted() []model.Mounted {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []model.Mounted
	for _, v := range m.volumes {
		r, allocs := v.record, slices.Collect(maps.Keys(v.have.Published))
		at := m.assigned[v.handle].Attachment
		known := at != nil && at.ID == r.Attachment
		wanted := known && at.Phase == model.Attached
		if wanted {
			allocs = append(allocs, at.Users...)
		}
		if wanted || !v.have.Nothing() {
			slices.Sort(allocs)
			all = append(all, model.Mounted{
				Attachment: r.Attachment, Handle: r.Handle, Volume: r.Volume, CSINode: r.CSINode, NeedsAttach: r.NeedsAttach,
				Allocs: slices.Compact(allocs), Unwanted: known && at.Unwanted(),
			})
		}
	}
	return all
}

// Waits says what keeps the allocation's volumes from being mounted, or unmounted (G10).
func (m *Manager) Waits(a *model.Alloc) []problem.Problem {
	m.mu.Lock()
	defer m.mu.Unlock()
	var waits []problem.Problem
	for _, claim := range a.Claims {
		v := m.volumes[claim.Handle]
		if v == nil || m.users[a.ID] == nil && v.have.Published[a.ID] == mounts.Absent {
			continue
		}
		why := m.holdUp(v, a.ID)
		if m.users[a.ID] != nil {
			// A repair goes through several calls. The reason for it says more than any of them.
			phantom := v.have.Attempts[mounts.Action{Step: model.StepVerify, Alloc: a.ID}].Problem
			why = cmp.Or(m.leaseWait(v), why, phantom, m.changedFilesystem(v, claim), m.users[a.ID].owningWait(claim))
		}
		if why != nil {
			waits = append(waits, *why.At(claim.Volume.ID, m.NodeName, why.Step))
		}
	}
	return waits
}

// holdUp says why an action that the allocation needs has not succeeded. Without an
// allocation, any action counts.
func (m *Manager) holdUp(v *volume, id model.AllocID) *problem.Problem {
	s := m.outline(v)
	for _, action := range mounts.Owed(&v.have, s.want) {
		if id != "" && action.Alloc != "" && action.Alloc != id {
			continue
		}
		if action == mounts.Expand && (!m.growing(v) || m.users[id] != nil && len(m.users[id].grips) > 0) {
			continue
		}
		why := cmp.Or(s.cannotCall(action), v.have.Attempts[action].Problem)
		if why == nil && v.slow != nil {
			action, why = *v.slow, problem.New(problem.StepRunning, "waiting for plugin %q to answer", v.handle.Plugin)
		}
		if why != nil {
			return why.At(v.record.Volume.ID, m.NodeName, string(action.Step))
		}
	}
	return nil
}

func (m *Manager) changedFilesystem(v *volume, claim model.Claim) *problem.Problem {
	guard := m.assigned[v.handle].Guard
	if guard == nil || guard.Filesystem == "" || v.filesystem == nil || *v.filesystem == guard.Filesystem {
		return nil
	}
	return problem.New(problem.FilesystemChanged, "its filesystem was %s and is now %s, so it may have been reformatted or swapped",
		guard.Filesystem, cmp.Or(*v.filesystem, "one without a UUID")).
		Fix("If this is the filesystem you want, run `berth volume accept %s`; if not, stop the job and restore the right one.", claim.Volume.ID).
		At(claim.Volume.ID, m.NodeName, string(model.StepVerify))
}
