package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// converge waits until there is nothing to object to. Its patience covers a late call,
// the timeout after a lost reply, and the longest back-off, several times over.
func (w *world) converge(what string, objection func() string) {
	const patience, interval = 15 * time.Minute, 20 * time.Second
	for waited := time.Duration(0); w.failure == nil; waited += interval {
		w.pass(interval)
		why := objection()
		if why == "" {
			return
		}
		if waited > patience {
			w.fail(nothingSticks, "%s: %s", what, why)
		}
	}
}

// idle names work that could go on and does not, or is empty.
func (w *world) idle() string {
	state := w.store.state
	if why := w.unsettled(); why != "" {
		return why
	}
	for v := range state.Volumes() {
		if v.Work != nil && !w.sourceless(v) {
			return fmt.Sprintf("volume %s is still to %s", v.Key.ID, v.Work.Step)
		}
		if w.outlived(v) {
			return fmt.Sprintf("volume %s is ephemeral, and stays", v.Key.ID)
		}
		if why := w.unapplied(v); why != "" {
			return why
		}
	}
	if why := w.overdueSnapshot(); why != "" {
		return why
	}
	var live []*model.Alloc
	for a := range state.Allocs() {
		if state.Live(a) {
			live = append(live, a)
		} else if !state.Status(a.ID).Released {
			return fmt.Sprintf("%s has ended and is not released", a.ID)
		}
	}
	if a := w.unexplained(live); a != nil {
		return fmt.Sprintf("%s does not run", a.ID)
	}
	for job := range state.Jobs() {
		spec := state.Spec(job.Key, job.Version)
		if job.Stopped {
			continue
		}
		for index := range spec.Groups[0].Count {
			filled := slices.ContainsFunc(live, func(a *model.Alloc) bool {
				return a.Job == job.Key && a.JobVersion == job.Version && a.Index == index
			})
			if !filled && w.placeable(spec, index, live) {
				return fmt.Sprintf("%s[%d] is not placed", job.Key.ID, index)
			}
		}
	}
	return ""
}

// unsettled names something that is left of a node's absence, or is empty.
func (w *world) unsettled() string {
	for _, m := range w.machines {
		if m.agent == nil || m.agent.link == nil || !m.agent.link.inForce || w.store.state.Absence(m.id) != nil || w.store.state.CleaningUp(m.id) {
			return fmt.Sprintf("%s is not back", m.host)
		}
	}
	for _, d := range w.backend.disks {
		if host := d.presence(func(host hostID) bool { return w.owesUndo(d, host) }); host != "" {
			return fmt.Sprintf("the late attach of %s to %s is not undone", d.handle.External, host)
		}
	}
	if w.backend.limbo > 0 {
		return "an attach has yet to land"
	}
	return ""
}

// owesUndo reports whether the audit must detach a late attach.
//
// A limit of G6: one to a machine that its node has left may only be reported, as a stranger's.
func (w *world) owesUndo(d *disk, host hostID) bool {
	return d.unknown[host] == late && !d.deleted && !w.moved[host]
}

// works reports whether the allocation runs, with access to its storage.
func (m *machine) works(a *model.Alloc) bool {
	return m.runs(a.ID) && !slices.ContainsFunc(a.Claims, func(c model.Claim) bool {
		d := m.backend.disk(c.Handle)
		return d.cut[m.host] || !d.publication(m.host, a.ID).live()
	})
}

// strandedByRestore is a limit of G6: if storage was taken from a node after the snapshot,
// and neither that node nor another can tell of it, the restored record calls it attached
// until its users are stopped.
func (w *world) strandedByRestore(a *model.Alloc) bool {
	return slices.ContainsFunc(a.Claims, func(c model.Claim) bool {
		at := w.store.state.Attachment(c.Handle, a.Node)
		return at != nil && at.Phase == model.Attached && w.taken[at.ID] && w.backend.disk(c.Handle).cut[hostID(at.CSINode)]
	})
}

// unexplained returns an allocation that neither runs, nor lacks its storage, nor waits
// behind one that is explained. So two that wait for each other are not explained.
func (w *world) unexplained(live []*model.Alloc) *model.Alloc {
	var explained []*model.Alloc
	waiting := slices.Clone(live)
	for len(waiting) > 0 {
		i := slices.IndexFunc(waiting, func(a *model.Alloc) bool {
			return slices.ContainsFunc(w.machines, func(m *machine) bool { return m.works(a) }) || w.strandedByRestore(a) ||
				len(a.Claims) > 0 && w.overfull(a.Node, handlesOf(a), explained) ||
				slices.ContainsFunc(a.Claims, func(c model.Claim) bool {
					return w.backend.disk(c.Handle).deleted || opposed(c.Handle, use{c.Capability.Access, c.ReadOnly}, a.Node, explained)
				})
		})
		if i < 0 {
			return waiting[0]
		}
		explained = append(explained, waiting[i])
		waiting = slices.Delete(waiting, i, i+1)
	}
	return nil
}

// placeable reports whether the volumes exist or can be made, and some node could have them all.
func (w *world) placeable(spec *model.JobSpec, index int, live []*model.Alloc) bool {
	others := slices.DeleteFunc(slices.Clone(live), func(a *model.Alloc) bool { return a.Job == spec.Key && a.Index == index })
	return slices.ContainsFunc(w.machines, func(m *machine) bool {
		var handles []model.Handle
		for _, request := range spec.Groups[0].Volumes {
			v := w.store.state.Volume(volumeKey(request.VolumeID(index)))
			if request.Create != nil && request.Create.Spec.Source == (model.Source{}) && (v == nil || !v.Exists()) {
				handles = append(handles, model.Handle{External: model.ExternalID(request.Name)})
				continue
			}
			if v == nil || v.Storage == nil || slices.Contains(handles, v.Handle()) || opposed(v.Handle(), useOf(request), m.id, others) {
				return false
			}
			handles = append(handles, v.Handle())
		}
		return !w.overfull(m.id, handles, others)
	})
}

// overfull reports whether the plugin's limit leaves no room for the storage beside that of the others.
func (w *world) overfull(node model.NodeID, wanted []model.Handle, others []*model.Alloc) bool {
	all := map[model.Handle]bool{}
	for _, other := range others {
		if other.Node == node {
			wanted = slices.Concat(wanted, handlesOf(other))
		}
	}
	for _, h := range wanted {
		all[h] = true
	}
	limit := w.backend.info.MaxVolumes
	return limit > 0 && int64(len(all)) > limit
}

func handlesOf(a *model.Alloc) (handles []model.Handle) {
	for _, claim := range a.Claims {
		handles = append(handles, claim.Handle)
	}
	return handles
}

func useOf(request model.VolumeRequest) use {
	return use{request.Use.Access, request.ReadOnly || request.Use.Access.ReaderOnly()}
}

// opposed reports whether one of the others rules out that use of the storage on the node.
func opposed(h model.Handle, wanted use, node model.NodeID, others []*model.Alloc) bool {
	return slices.ContainsFunc(others, func(other *model.Alloc) bool {
		return slices.ContainsFunc(other.Claims, func(c model.Claim) bool {
			held := use{c.Capability.Access, c.ReadOnly}
			return c.Handle == h && (wanted.clashes(held) || other.Node == node && held.access != wanted.access)
		})
	})
}

// leftover names something that remains of a job, or is empty.
func (w *world) leftover() string {
	for _, d := range w.backend.disks {
		if node := d.presence(func(host hostID) bool { return d.unknown[host]&^overdue == 0 || w.owesUndo(d, host) }); node != "" {
			return fmt.Sprintf("%s is on %s", d.handle.External, node)
		}
	}
	for at := range w.store.state.Attachments() {
		// The audit may take up a late attach to an old machine just as the plugin goes.
		if !w.moved[hostID(at.CSINode)] || at.Phase != model.Detaching || at.Evidence != "" {
			return "the store has " + at.Path()
		}
	}
	for v := range w.store.state.Volumes() {
		if w.outlived(v) {
			return "the store has " + v.Path()
		}
	}
	for job := range w.store.state.Jobs() {
		return "the store has " + job.Path()
	}
	for _, m := range w.machines {
		if len(m.processes)+len(m.journal.tasks)+len(m.journal.mounts) > 0 {
			return fmt.Sprintf("%s has a process or a record in its journal", m.host)
		}
	}
	return ""
}
