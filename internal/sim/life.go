package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// ephemeralPrefix begins the name of each ephemeral volume, so the back end can tell them without Berth.
	ephemeralPrefix = "tmp-"
	cron            = "*/20 * * * * * *"
)

var snapshotNames = []string{"mon", "tue"}

// wholeLife reports whether users do more with volumes than create, use and delete them. Every
// other seed is left to handovers, which would otherwise be rare.
func (w *world) wholeLife() bool { return w.seed%2 == 1 }

func ephemeral(name string) bool { return strings.HasPrefix(name, ephemeralPrefix) }

func allUses() (uses []model.Use) {
	for _, access := range model.AccessModes {
		uses = append(uses, model.Use{Access: access, Attachment: model.FileSystem})
	}
	return uses
}

// someVolume mostly picks one that exists, which a job may have made to keep.
func (w *world) someVolume() string {
	ids := []string{pick(w.rand, volumeIDs)}
	for v := range w.store.state.Volumes() {
		if w.wholeLife() && !ephemeral(v.Key.ID) {
			ids = append(ids, v.Key.ID)
		}
	}
	return pick(w.rand, ids)
}

// someSnapshot mostly picks one that exists, which may be a schedule's.
func (w *world) someSnapshot() *model.Snapshot {
	absent := &model.Snapshot{Key: model.SnapshotKey{Name: pick(w.rand, snapshotNames)}}
	return pick(w.rand, slices.AppendSeq([]*model.Snapshot{absent}, w.store.state.Snapshots()))
}

func (w *world) someSource() model.Source {
	if w.chance(0.4) {
		return model.Source{Clone: w.someVolume()}
	}
	snap := w.someSnapshot()
	if snap.Group {
		return model.Source{Snapshot: snap.Key.Name + "/" + pick(w.rand, snap.Members).Volume}
	}
	return model.Source{Snapshot: snap.Key.Name}
}

// amend applies a volume's spec again, with a change. A fault may strike its call, and its user may think better of it.
func (w *world) amend(verb string, change func(*model.VolumeSpec)) {
	v := w.store.state.Volume(volumeKey(w.someVolume()))
	if v == nil || v.Storage == nil {
		return
	}
	apply := func(spec model.VolumeSpec) {
		r := provision.Request{Key: v.Key, Spec: spec, Register: !v.Storage.Made, Work: w.newID(), Now: w.leader.clock.read()}
		what := fmt.Sprintf("%s %s: %d bytes, %v, %v, protect=%t", verb, v.Key.ID, spec.MinBytes, spec.Mutable, spec.Schedule, spec.Protect)
		w.askOfVolumes(what, func(draft *model.Draft) *problem.Problem { return provision.Apply(draft, r) }, nil)
	}
	spec := v.Spec
	change(&spec)
	if w.chance(w.mix.ambushes * 2) {
		w.after(w.upTo(3*ambushDelay), w.depose)
	}
	apply(spec)
	if w.chance(0.25) {
		w.after(w.pause(), func() { apply(v.Spec) })
	}
}

func (w *world) growVolume() {
	w.amend("grow", func(spec *model.VolumeSpec) { spec.MinBytes += 1 + w.rand.Int64N(4) })
}

func (w *world) modifyVolume() {
	w.amend("modify", func(spec *model.VolumeSpec) { spec.Mutable = map[string]string{"tier": fmt.Sprint(w.rand.IntN(3))} })
}

func (w *world) protectVolume() {
	w.amend("protect", func(spec *model.VolumeSpec) { spec.Protect = !spec.Protect })
}

func (w *world) scheduleSnapshots() {
	w.amend("schedule", func(spec *model.VolumeSpec) { spec.Schedule = model.Schedule{Cron: cron, Keep: 1 + w.rand.IntN(2)} })
}

func (w *world) takeSnapshot() {
	r := snapshot.Request{
		Namespace: model.DefaultNamespace, Volumes: []string{w.someVolume()}, Name: pick(w.rand, snapshotNames), ID: w.newID(), Now: w.leader.clock.read(),
	}
	if r.Group = w.chance(0.3); r.Group {
		r.Volumes = append(r.Volumes, w.someVolume())
	}
	w.askOfVolumes(fmt.Sprint("snapshot ", r.Volumes, " as ", r.Name), func(draft *model.Draft) *problem.Problem {
		_, why := snapshot.Create(draft, r)
		return why
	}, nil)
	if w.chance(0.3) {
		w.after(w.upTo(5*time.Millisecond), w.deleteVolume)
	}
}

func (w *world) deleteSnapshot() {
	name := w.someSnapshot().Key.Name
	d := snapshot.Deletion{Namespace: model.DefaultNamespace, Plugin: pluginID, Reference: name, Forget: w.chance(0.1), ID: w.newID()}
	w.askOfVolumes(fmt.Sprintf("delete snapshot %s, forget=%t", name, d.Forget), func(draft *model.Draft) *problem.Problem {
		_, why := snapshot.Delete(draft, d)
		return why
	}, func() {
		if d.Forget {
			w.wishes.forgotten[name] = w.now
		} else {
			w.wishes.deletes[d.ID] = name
		}
	})
}

// copyVolume restores or clones, and may remove a source at the same moment.
func (w *world) copyVolume() {
	id := pick(w.rand, []string{"copy1", "copy2"})
	spec := model.VolumeSpec{Name: id, Plugin: pluginID, Uses: allUses(), Source: w.someSource()}
	r := provision.Request{Key: volumeKey(id), Spec: spec, Work: w.newID(), Now: w.leader.clock.read()}
	w.askOfVolumes(fmt.Sprintf("create %s from %+v", id, spec.Source), func(draft *model.Draft) *problem.Problem { return provision.Apply(draft, r) }, nil)
	for range w.rand.IntN(3) {
		w.after(w.upTo(5*time.Millisecond), pick(w.rand, []func(){w.deleteVolume, w.deleteSnapshot}))
	}
}

// submitMaker runs a job that has its volumes made for it.
func (w *world) submitMaker() {
	key, group := jobKey(pick(w.rand, jobIDs)), w.newGroup(1+w.rand.IntN(2), nil)
	for _, prefix := range pick(w.rand, [][]string{{"own-"}, {ephemeralPrefix}, {ephemeralPrefix}, {"own-", ephemeralPrefix}}) {
		recipe := &model.Recipe{Spec: model.VolumeSpec{Plugin: pluginID, Uses: allUses(), MinBytes: 1}, Ephemeral: ephemeral(prefix)}
		if w.chance(0.2) {
			recipe.Spec.Source = w.someSource()
		}
		group.Volumes = append(group.Volumes, model.VolumeRequest{
			Name: prefix, Source: prefix + key.ID, PerAlloc: true, Create: recipe,
			Use: model.Use{Access: model.SingleNodeWriter, Attachment: model.FileSystem},
		})
	}
	w.submit(key, model.Service, group)
}

// transfer exports or imports, until its caller goes. A process stands for the agent's copying.
func (w *world) transfer() {
	volume, direction := volumeKey(w.someVolume()), pick(w.rand, []model.Transfer{model.Export, model.Import})
	key := jobKey(fmt.Sprint(direction, "-", w.newID()))
	w.askOfVolumes(fmt.Sprint(direction, " ", volume.ID), func(draft *model.Draft) *problem.Problem {
		group, why := place.TransferGroup(draft.State, volume, direction)
		if why == nil {
			draft.Put(&model.JobSpec{Key: key, Type: model.Batch, Datacenters: []string{"*"}, Groups: []model.Group{group}, Submitted: w.leader.clock.read()})
			w.evaluate(draft, &model.Job{Key: key})
		}
		return why
	}, func() { w.after(w.pause(), func() { w.stop(key, true) }) })
}

// serveEphemeral comes with each publish.
//
// A limit of G2: a restore may forget that the volume has had its allocation.
func (b *backend) serveEphemeral(r *request, d *disk) {
	if !ephemeral(d.name) {
		return
	}
	if d.served != "" && d.served != r.alloc && d.asked > b.restoredAt {
		b.fail(oneWriter, "%s is ephemeral, and serves %s after %s", d.handle.External, r.alloc, d.served)
	}
	d.served = r.alloc
}

// checkProtection comes when the store takes a delete.
func (w *world) checkProtection(doomed *model.Volume) {
	for v := range w.store.state.Volumes() {
		if v.Spec.Protect && (v.Key == doomed.Key || v.Storage != nil && v.Handle() == doomed.Handle()) {
			w.fail(nothingDestroyed, "%s is to be deleted, but volume %s protects it", doomed.Key.ID, v.Key.ID)
		}
	}
}

// sourceless reports whether the volume's create cannot end, since the plugin lacks its source.
//
// A limit of G6: if an earlier call may have had an effect, it stands until it is deregistered.
func (w *world) sourceless(v *model.Volume) bool {
	if v.Work == nil {
		return false
	}
	_, ok := w.backend.sourceSize(v.Work.Source)
	return !ok
}

// outlived reports whether the volume is ephemeral and its allocation has ended, or its job will place none.
func (w *world) outlived(v *model.Volume) bool {
	if !ephemeral(v.Key.ID) || !v.Exists() || w.sourceless(v) {
		return false
	}
	state := w.store.state
	if v.Origin.Alloc != "" {
		a := state.Alloc(v.Origin.Alloc)
		return a == nil || !state.Live(a)
	}
	job := state.Job(v.Origin.Job)
	return job == nil || job.Stopped || job.Version != v.Origin.Version
}
