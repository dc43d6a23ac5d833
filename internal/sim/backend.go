package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const pluginID model.PluginID = "csi"

// backend is the plugin on every machine, with the storage behind it and what the
// kernels have mounted of that. It is the truth that the guarantees are checked
// against. It protects nothing, except that it answers ABORTED to an overlap.
type backend struct {
	*world
	info model.PluginInfo
	// cuts is whether a detach takes a machine's access, and fencing is what the job declares.
	cuts      bool
	fencing   model.Fencing
	disks     []*disk
	snapshots []*cut
	// latest is when the newest call to a controller was issued, by the name of its disk.
	latest map[string]time.Duration
	// limbo counts the attaches that have yet to land.
	limbo int
	// working are the requests that were received and have not had their effect yet.
	working []*request
	// refused is set once a call was refused for good, which only a restart undoes.
	refused bool
}

func newBackend(w *world) *backend {
	b := &backend{world: w, latest: map[string]time.Duration{}, info: model.PluginInfo{
		HasController: true, Creates: true, Attaches: w.chance(0.8), Stages: w.chance(0.75), MaxVolumes: pick(w.rand, []int64{0, 0, 1, 2}),
	}}
	b.info.ListsAttachments, b.cuts = b.info.Attaches && w.chance(0.5), b.info.Attaches && w.chance(0.6)
	if b.cuts && w.chance(0.85) {
		b.fencing = model.FencingDetach
	}
	if w.wholeLife() {
		b.drawAbilities()
	}
	return b
}

// disk returns the storage, even if it was deleted. An ID is never used twice.
func (b *backend) disk(h model.Handle) *disk {
	if i := slices.IndexFunc(b.disks, func(d *disk) bool { return d.handle == h }); i >= 0 {
		return b.disks[i]
	}
	return nil
}

// name is that of the storage which the request is about.
func (b *backend) name(r *request) string {
	if r.step == model.StepCreate {
		return r.work.Spec.Name
	}
	if r.call.Snapshot != nil {
		return r.call.Snapshot.Key.Name
	}
	return b.disk(r.handle).name
}

// receive is the first of a call's three events. The effect may come long after the
// caller has given up, and the reply may never come.
func (b *backend) receive(r *request) {
	if !r.agent.runsPlugin() {
		r.giveUp("the plugin is not running")
		return
	}
	b.logf("plugin", "receives %s", r)
	if r.step == model.StepList {
		b.list(r)
		return
	}
	if r.link != nil {
		if b.ambush(); b.outOfOrder(r) {
			return
		}
	}
	b.checkOverlap(r)
	if slices.ContainsFunc(b.working, func(other *request) bool { return b.name(other) == b.name(r) }) {
		b.reply(r, model.Reply{}, problem.New(problem.PluginUnanswered, "ABORTED"))
		return
	}
	b.checkOrder(r)
	b.working = append(b.working, r)
	takes := b.latency()
	if b.chance(b.mix.lateCalls) {
		takes = b.upTo(2 * callTimeout)
	}
	b.after(takes, func() {
		if i := slices.Index(b.working, r); i >= 0 {
			b.working = slices.Delete(b.working, i, i+1)
			b.serve(r)
		}
	})
}

func (b *backend) serve(r *request) {
	switch {
	case b.chance(b.mix.refusals):
		b.refused = true
		b.reply(r, model.Reply{}, problem.New(problem.PluginRefused, "PERMISSION_DENIED"))
	case b.chance(b.mix.errors):
		// A delete that is answered with an error has had no effect; anything else may have.
		if r.step != model.StepDelete && r.step != model.StepDeleteSnapshot && b.chance(0.5) {
			_, _ = b.effect(r)
		}
		b.reply(r, model.Reply{}, problem.New(problem.PluginFailed, "INTERNAL"))
	case r.link == nil && r.step != model.StepExpand && b.chance(b.mix.lies):
		b.logf("plugin", "only pretends to %s", r)
		if r.step == model.StepStage {
			b.disk(r.handle).promised[r.host] = true
		}
		b.reply(r, model.Reply{}, nil)
	default:
		reply, failure := b.effect(r)
		b.reply(r, reply, failure)
	}
}

func (b *backend) reply(r *request, reply model.Reply, failure *problem.Problem) {
	if b.chance(b.mix.lostReplies) {
		b.logf("plugin", "loses its reply to %s", r)
		return
	}
	b.after(b.latency(), func() { r.answer(reply, failure) })
}

// effect does what the request asks. Every step may be repeated.
func (b *backend) effect(r *request) (model.Reply, *problem.Problem) {
	b.logf("plugin", "performs %s", r)
	b.unchecked = true
	d := b.disk(r.handle)
	switch r.step {
	case model.StepSnapshot:
		return b.snapshot(r)
	case model.StepDeleteSnapshot:
		b.deleteSnapshot(r)
		return model.Reply{}, nil
	case model.StepCreate:
		return b.create(r)
	default:
	}
	if d.deleted && !r.step.Undoes() && r.step != model.StepDelete {
		if r.step == model.StepValidate {
			return model.Reply{}, problem.New(problem.VolumeUnconfirmed, "NOT_FOUND")
		}
		return model.Reply{}, problem.New(problem.PluginNotFound, "NOT_FOUND")
	}
	switch r.step {
	case model.StepValidate:
		return model.Reply{Storage: r.work.Spec.Registered(b.info.Attaches)}, nil
	case model.StepExpand, model.StepModify:
		if r.link == nil {
			return model.Reply{}, b.extend(r, d)
		}
		return b.adjust(r, d), nil
	case model.StepDelete:
		b.checkDelete(r, d)
		d.deleted = true
	case model.StepAttach:
		b.attach(r, d)
	case model.StepDetach:
		b.detach(r, d)
	default:
		if !r.step.Undoes() && d.cut[r.host] {
			return model.Reply{}, problem.New(problem.PluginFailed, "there is no such device")
		}
		if d.blocked(r) && b.chance(0.5) {
			return model.Reply{}, problem.New(problem.PluginFailed, "transport endpoint is not connected")
		}
		if r.step == model.StepPublish {
			b.serveEphemeral(r, d)
		}
		d.change(r, b.info.Stages)
		if w := r.agent.watch(r.handle); w != nil && w.swept {
			r.agent.sweep(w)
		}
	}
	return model.Reply{}, nil
}

// create answers with the disk of that name, which is new if there was none, and is as the spec says.
func (b *backend) create(r *request) (model.Reply, *problem.Problem) {
	spec, from := r.work.Fit.Onto(r.work.Spec), r.work.Source
	copied, ok := b.sourceSize(from)
	i := slices.IndexFunc(b.disks, func(d *disk) bool { return d.name == spec.Name && !d.deleted })
	if i < 0 && !ok {
		return model.Reply{}, problem.New(problem.PluginNotFound, "NOT_FOUND")
	}
	if i < 0 {
		i, b.disks = len(b.disks), append(b.disks, newDisk(spec.Name, b.newID(), r.issued))
		b.disks[i].maker = r.call.Volume.Key
		b.reached[madeAs(r.call.Volume)]++
	}
	d := b.disks[i]
	d.bytes = max(d.bytes, spec.MinBytes, copied, 1)
	d.usable, d.shared = d.bytes, d.shared || d.maker != r.call.Volume.Key
	maps.Copy(d.mutable, spec.Mutable)
	return model.Reply{Storage: &model.Storage{
		External: d.handle.External, Bytes: d.bytes, Granted: r.work.Spec.MinBytes, Mutable: spec.Mutable, Made: true, NeedsAttach: b.info.Attaches,
	}}, nil
}

// mounted is the kernel's word on the path that an unpublish or an unstage is about.
func (b *backend) mounted(r *request) bool {
	if r.step == model.StepUnpublish {
		return b.disk(r.handle).publication(r.host, r.alloc) != nil
	}
	return b.disk(r.handle).staged[r.host] != ""
}

// pluginDied ends the machine's mount work. What a controller has begun goes on
// behind it, with nobody to tell.
func (b *backend) pluginDied(m *machine) {
	b.working = slices.DeleteFunc(b.working, func(r *request) bool { return r.link == nil && r.host == m.host })
	if m.agent == nil {
		return
	}
	for _, r := range m.agent.requests {
		if r.agent != nil {
			b.after(socketDelay, func() { r.giveUp("the plugin died") })
		}
	}
}
