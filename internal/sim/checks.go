package sim

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// check holds the world to what must be true at every moment.
func (w *world) check() {
	w.watchCrowd()
	for _, m := range w.machines {
		for _, t := range m.processes {
			for _, claim := range t.alloc.Claims {
				if !w.backend.disk(claim.Handle).publication(m.host, t.alloc.ID).sound() {
					w.fail(noPhantoms, "%s runs on %s without %s", t.alloc.ID, m.host, claim.Handle.External)
				}
			}
		}
	}
	for _, d := range w.backend.disks {
		if !d.deleted {
			w.checkExclusion(d)
			w.checkRecords(d)
		}
	}
	w.checkListed()
}

// checkExclusion goes by who can really write, and not by what Berth believes.
func (w *world) checkExclusion(d *disk) {
	for i, p := range d.published {
		for _, q := range d.published[:i] {
			if p.clashes(q.use) && !d.cut[p.host] && !d.cut[q.host] {
				w.fail(oneWriter, "%s is published for %s and for %s", d.handle.External, p, q)
			}
		}
	}
	for _, m := range w.machines {
		if !d.holds(m.host) || !d.staged[m.host].SingleNode() && (!d.attached[m.host].SingleNode() || d.unknown[m.host] != 0) {
			continue
		}
		for _, other := range w.machines {
			if other != m && d.holds(other.host) {
				w.fail(oneWriter, "%s is on %s for a single node, and on %s too", d.handle.External, m.host, other.host)
			}
		}
	}
}

// checkRecords demands a durable record of all that exists, from which it can be undone.
// The servers may forget a mount that is cut off, and have yet to hear of one after a restore.
func (w *world) checkRecords(d *disk) {
	id := d.handle.External
	if !d.named(w.store.state) && w.forgotten(d.name) < d.asked {
		w.fail(nothingSticks, "%s exists, no volume stands for it, and nobody deregistered it", id)
	}
	for _, m := range w.machines {
		if d.holds(m.host) && w.store.state.Attachment(d.handle, m.id) == nil && w.store.state.Recovery() == nil {
			w.fail(nothingSticks, "%s is on %s, and the store has no attachment", id, m.host)
		}
		record := m.journal.mount(d.handle)
		if d.staged[m.host] != "" && (record == nil || !record.staged) {
			w.fail(nothingSticks, "%s is staged on %s, and not in its journal", id, m.host)
		}
		for _, p := range d.published {
			if p.host == m.host && (record == nil || !slices.Contains(record.targets, p.alloc)) {
				w.fail(nothingSticks, "%s is published for %s, and not in the journal of %s", id, p.alloc, m.host)
			}
		}
	}
}

// named reports whether a volume points at the disk, or is being created under its name.
func (d *disk) named(state model.State) bool {
	for v := range state.Volumes() {
		if v.Handle() == d.handle || v.Storage == nil && v.Exists() && v.Work != nil && v.Spec.Name == d.name {
			return true
		}
	}
	return false
}

// checkOverlap allows one awaited call per storage from each node, and one from each leader.
func (b *backend) checkOverlap(r *request) {
	for _, other := range b.working {
		oneLeader := other.link != nil && r.link != nil && other.link.server == r.link.server && !other.link.ended && !r.link.ended
		if other.handle == r.handle && other.awaited() && r.awaited() && (other.agent == r.agent || oneLeader) {
			b.fail(rightOrder, "%s overlaps with %s", r, other)
		}
	}
}

// checkOrder holds a call that the plugin takes on to the order of CSI's life cycle. Only a
// detach by force may come early, and its node may not know of it for a while.
func (b *backend) checkOrder(r *request) {
	d, up := b.disk(r.handle), r.step == model.StepStage || r.step == model.StepPublish
	forced := r.attachment != nil && b.taken[r.attachment.ID]
	switch {
	case r.step == model.StepDetach && forced:
	case r.step == model.StepExpand && r.link != nil:
		b.checkOffline(r, d)
	case up && b.info.Attaches && d.attached[r.host] == "" && !forced:
		b.fail(rightOrder, "%s comes before the attach", r)
	case r.step == model.StepPublish && b.info.Stages && !d.promised[r.host]:
		b.fail(rightOrder, "%s comes before the stage", r)
	case r.step == model.StepUnpublish && r.agent.runs(r.alloc):
		b.fail(rightOrder, "%s comes while the task runs", r)
	case (r.step == model.StepUnstage || r.step == model.StepDetach) && d.publishedOn(r.host):
		b.fail(rightOrder, "%s comes before the unpublish", r)
	case r.step == model.StepDetach && d.staged[r.host] != "":
		b.fail(rightOrder, "%s comes before the unstage", r)
	}
}

// checkDelete comes just before a disk is destroyed.
func (b *backend) checkDelete(r *request, d *disk) {
	// A limit of G7: a restore gives a delete up, but cannot recall one that was sent.
	if d.deleted || r.issued <= b.restoredAt {
		return
	}
	if ephemeral(d.name) {
		b.reached[collected]++
	} else if b.wishes.deletes[r.work.ID] != d.name {
		b.fail(nothingDestroyed, "%s is deleted unasked, or after its user was told that it stays", d.handle.External)
	}
	// A limit of G7: deregistering cannot recall a delete that was sent, and drops the
	// record that kept new users away.
	if b.wishes.unwatched[d.handle] >= r.issued {
		return
	}
	if node := d.presence(d.holds); node != "" {
		b.fail(nothingDestroyed, "%s is deleted while it is on %s", d.handle.External, node)
	}
	b.checkCopies(d)
	for a := range b.store.state.Claims(d.handle) {
		if b.store.state.Live(a) {
			b.fail(nothingDestroyed, "%s is deleted while %s is placed on it", d.handle.External, a.ID)
		}
	}
}
