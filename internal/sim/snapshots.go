package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// cut is a snapshot at the back end, of one disk or of a group.
type cut struct {
	name, id string
	members  []model.Member
	// asked is when the leader issued the call that made it, and ready is when its processing ends.
	asked, ready time.Duration
	// spoiled is set if its processing fails.
	spoiled, deleted bool
}

// run is one of a schedule's, which is known by its series and the index at which it began.
type run struct {
	series   string
	schedule int64
	due      time.Time
}

func (b *backend) cutOf(member string) *cut {
	for _, c := range b.snapshots {
		if !c.deleted && slices.ContainsFunc(c.members, func(m model.Member) bool { return m.ID == member }) {
			return c
		}
	}
	return nil
}

// snapshot makes the snapshot of that name, or says how far it is.
func (b *backend) snapshot(r *request) (reply model.Reply, _ *problem.Problem) {
	snap := r.call.Snapshot
	i := slices.IndexFunc(b.snapshots, func(c *cut) bool { return c.name == snap.Key.Name && !c.deleted })
	if i < 0 {
		if b.lacksSource(snap) {
			return reply, problem.New(problem.PluginNotFound, "NOT_FOUND")
		}
		i, b.snapshots = len(b.snapshots), append(b.snapshots, b.newCut(snap, r.issued))
	}
	c := b.snapshots[i]
	switch {
	case !slices.EqualFunc(c.members, snap.Members, func(a, b model.Member) bool { return a.Source == b.Source }):
		return reply, problem.New(problem.SnapshotFailed, "ALREADY_EXISTS")
	case c.spoiled && b.now >= c.ready && snap.IsCut():
		return reply, problem.New(problem.PluginFailed, "processing has failed")
	}
	for _, m := range c.members {
		found := model.FoundSnapshot{Member: m, Ready: b.now >= c.ready && !c.spoiled}
		if snap.Group {
			found.GroupID = c.id
		}
		reply.Snapshots = append(reply.Snapshots, found)
	}
	return reply, nil
}

func (b *backend) lacksSource(snap *model.Snapshot) bool {
	return slices.ContainsFunc(snap.Members, func(m model.Member) bool { return b.disk(model.Handle{Plugin: pluginID, External: m.Source}).deleted })
}

func (b *backend) newCut(snap *model.Snapshot, asked time.Duration) *cut {
	c := &cut{name: snap.Key.Name, id: b.newID(), asked: asked, spoiled: b.chance(b.mix.errors / 2)}
	if b.chance(0.4) {
		c.ready = b.now + b.pause()/2
	}
	for _, m := range snap.Members {
		d := b.disk(model.Handle{Plugin: pluginID, External: m.Source})
		c.members = append(c.members, model.Member{Source: m.Source, ID: fmt.Sprint(c.id, "-", m.Source), Bytes: d.bytes})
	}
	return c
}

func (b *backend) deleteSnapshot(r *request) {
	snap := r.call.Snapshot
	c := b.cutOf(snap.Members[0].ID)
	if c == nil {
		return
	}
	c.deleted = true
	// A limit of G7: neither a restore nor forgetting a snapshot can recall a delete that was sent.
	if r.issued <= max(b.restoredAt, b.wishes.forgotten[c.name]) {
		return
	}
	switch {
	case snap.Removal.ByUser && b.wishes.deletes[snap.Effort.Request] == c.name:
		b.reached[deletedSnapshot]++
	case snap.Removal.ByUser:
		b.fail(nothingDestroyed, "snapshot %s is deleted after its user was told that it stays", c.name)
	case !snap.Ready && snap.Failure != nil:
		b.reached[failedSnapshot]++
	case slices.Contains(snapshotNames, c.name):
		b.fail(nothingDestroyed, "snapshot %s is pruned, but no schedule made it", c.name)
	default:
		b.reached[pruned]++
	}
	for v := range b.store.state.Volumes() {
		if v.Work != nil && slices.ContainsFunc(c.members, func(m model.Member) bool { return m.ID == v.Work.Source.Snapshot }) {
			b.fail(nothingDestroyed, "snapshot %s is deleted while %s is being made from it", c.name, v.Key.ID)
		}
	}
}

// sourceSize is that of what a create copies, if that is there to be copied.
func (b *backend) sourceSize(from model.Source) (bytes int64, ok bool) {
	if d := b.disk(model.Handle{Plugin: pluginID, External: model.ExternalID(from.Clone)}); d != nil && !d.deleted {
		return d.bytes, true
	}
	if c := b.cutOf(from.Snapshot); c != nil {
		return c.members[slices.IndexFunc(c.members, func(m model.Member) bool { return m.ID == from.Snapshot })].Bytes, true
	}
	return 0, from == model.Source{}
}

// checkCopies comes just before a disk is destroyed.
func (b *backend) checkCopies(d *disk) {
	for v := range b.store.state.Volumes() {
		if v.Work != nil && v.Work.Source.Clone == string(d.handle.External) {
			b.fail(nothingDestroyed, "%s is deleted while %s is being cloned from it", d.handle.External, v.Key.ID)
		}
	}
	for snap := range b.store.state.HandleSnapshots(d.handle) {
		if !snap.IsCut() && snap.Failure == nil {
			b.fail(nothingDestroyed, "%s is deleted while snapshot %s is being made of it", d.handle.External, snap.Key.Name)
		}
	}
}

// checkListed demands a record of each snapshot, which does not call it gone.
func (w *world) checkListed() {
	for _, c := range w.backend.snapshots {
		if c.deleted || c.asked <= w.forgotten(c.name) {
			continue
		}
		if snap := w.store.state.Snapshot(model.SnapshotKey{Plugin: pluginID, Name: c.name}); snap == nil || snap.Failure != nil && snap.Removal == nil {
			w.fail(nothingSticks, "snapshot %s exists, Berth does not list it, and nobody had it forgotten", c.name)
		}
	}
}

// observeSnapshot comes just before the store writes a snapshot's record. was is nil for a new one.
func (w *world) observeSnapshot(was, is *model.Snapshot) {
	switch {
	case was == nil || was.Life != is.Life:
		if is.Series == "" {
			return
		}
		this := run{is.Series, w.store.state.Runs(volumeKey(is.Members[0].Volume)).CreateIndex, is.Asked}
		if w.runs[this] && w.restoredAt == 0 {
			w.fail(nothingSticks, "the run that makes %s is doubled", is.Key.Name)
		}
		w.runs[this] = true
	case was.Removal != nil && is.Removal == nil:
		delete(w.wishes.deletes, was.Effort.Request)
	case was.Removal == nil && is.Removal != nil && !is.Removal.ByUser && was.Ready:
		w.checkPrune(is)
	case !was.Ready && is.Ready && is.Group:
		w.reached[groupSnapshot]++
	case !was.Ready && is.Ready && was.IsCut():
		w.reached[processed]++
	}
}

// checkPrune demands a newer snapshot of the same disk that is good and stays.
//
// A limit of G7: a restored state may count one that was deleted since.
func (w *world) checkPrune(doomed *model.Snapshot) {
	for snap := range w.store.state.Snapshots() {
		c := w.backend.cutOf(snap.Members[0].ID)
		good := c != nil && !c.spoiled && c.ready <= w.now || w.restoredAt > 0
		if good && snap.Removal == nil && snap.Members[0].Source == doomed.Members[0].Source && snap.Asked.After(doomed.Asked) {
			return
		}
	}
	w.fail(nothingDestroyed, "snapshot %s is pruned, and no newer one is good", doomed.Key.Name)
}

// overdueSnapshot names work on a snapshot that could go on and does not, or is empty.
func (w *world) overdueSnapshot() string {
	state := w.store.state
	for snap := range state.BusySnapshots() {
		if snap.Step() == model.StepDeleteSnapshot || snap.Step() != "" && !w.backend.lacksSource(snap) {
			return fmt.Sprintf("snapshot %s is still to %s", snap.Key.Name, snap.Step())
		}
	}
	for v := range state.ScheduledVolumes() {
		if w.backend.disk(v.Handle()).deleted {
			continue
		}
		if runs := state.Runs(v.Key); runs == nil || runs.Next.Before(w.leader.clock.read()) {
			return fmt.Sprintf("a run of the schedule of %s is overdue", v.Key.ID)
		}
		kept := slices.DeleteFunc(slices.Collect(state.SeriesSnapshots(v.Series())), func(s *model.Snapshot) bool { return state.Restoring(s) != nil })
		if len(kept) > v.Spec.Schedule.Keep {
			return fmt.Sprintf("the schedule of %s keeps %d snapshots", v.Key.ID, len(kept))
		}
	}
	return ""
}
