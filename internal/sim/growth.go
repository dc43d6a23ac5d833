package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

// drawAbilities settles who grows a volume, and when: the controller alone, a node alone, or both.
func (b *backend) drawAbilities() {
	info := &b.info
	info.Snapshots, info.GroupSnapshots, info.Clones, info.Modifies = true, true, true, true
	info.Expands = b.chance(0.7)
	info.NodeExpands, info.ExpandsOnline = !info.Expands || b.chance(0.8), !info.Expands || b.chance(0.5)
}

// adjust is a controller's expand or modify.
func (b *backend) adjust(r *request, d *disk) model.Reply {
	spec := r.call.Volume.Spec
	if r.step == model.StepModify {
		b.reached[modified]++
		maps.Copy(d.mutable, spec.Mutable)
		return model.Reply{}
	}
	if b.info.ExpandsOnline {
		b.reached[grownOnline]++
	} else {
		b.reached[grownOffline]++
	}
	if d.bytes = max(d.bytes, spec.MinBytes+pick(b.rand, []int64{0, 0, 1})); !b.info.NodeExpands {
		d.usable = d.bytes
	}
	return model.Reply{Bytes: d.bytes, NodeMustGrow: b.info.NodeExpands}
}

// extend is a node's expand, which needs the disk to be mounted where it is told.
func (b *backend) extend(r *request, d *disk) *problem.Problem {
	if d.cut[r.host] || d.deadStage[r.host] || r.alloc == "" && d.staged[r.host] == "" || r.alloc != "" && !d.publication(r.host, r.alloc).live() {
		return problem.New(problem.PluginFailed, "nothing is mounted there")
	}
	switch {
	case !b.info.Expands:
		b.reached[grownByNode]++
		d.bytes = max(d.bytes, r.bytes)
	case r.bytes > d.bytes:
		b.fail(rightOrder, "%s comes before the controller's expand", r)
	default:
		b.reached[extended]++
	}
	d.usable = max(d.usable, r.bytes)
	return nil
}

// checkOffline comes when a plugin takes on an expand.
//
// A limit of G5: a growth that its user withdraws, or that a restore forgets, cannot be recalled once it was sent.
func (b *backend) checkOffline(r *request, d *disk) {
	v := b.store.state.Volume(r.call.Volume.Key)
	if b.info.ExpandsOnline || v == nil || v.Generation != r.call.Volume.Generation || r.issued <= b.restoredAt {
		return
	}
	if host := d.presence(d.holds); host != "" {
		b.fail(rightOrder, "%s comes while it is on %s, and the plugin grows only what is detached", r, host)
	}
}

// wantGrowth adds the extension that the node owes, and where it could be done.
func (a *agent) wantGrowth(v *volume, want *mounts.Want) {
	assigned := a.assigned(v.handle())
	if assigned.Guard.Grow.Bytes <= max(assigned.Attachment.Grown, v.have.Grown) {
		return
	}
	want.Grow, want.WritableStage = assigned.Guard.Grow, !assigned.Attachment.Capability.Access.ReaderOnly()
	for _, id := range want.Users {
		if writes(a.runner(id).alloc, v.handle()) {
			want.Writers = append(want.Writers, id)
		}
	}
}

func writes(a *model.Alloc, h model.Handle) bool {
	return slices.ContainsFunc(a.Claims, func(c model.Claim) bool { return c.Handle == h && !c.ReadOnly })
}

// expand has the plugin extend a mount. The journal has no part in it.
func (a *agent) expand(v *volume, want mounts.Want) {
	writer, _ := mounts.GrowsAt(&v.have, want)
	r := &request{step: model.StepExpand, handle: v.handle(), host: a.host, attachment: v.record.attachment, alloc: writer, bytes: want.Grow.Bytes}
	r.done = func(_ model.Reply, why *problem.Problem) {
		if v.calling = false; why != nil {
			v.have.Fail(mounts.Expand, want.RequestFor(mounts.Expand), why, a.clock.read())
			return
		}
		v.have.Succeed(mounts.Expand)
		v.have.Grown = max(v.have.Grown, r.bytes)
	}
	v.calling = true
	a.requests = append(a.requests, r)
}

// growing reports whether the volume's users wait for an extension.
func (a *agent) growing(v *volume) bool {
	if a.assigned(v.handle()).Guard.Grow.Bytes == 0 {
		return false
	}
	want, callable := a.want(v)
	return callable && mounts.Growing(&v.have, want)
}

// unapplied names a size or a parameter that the volume wants, could have, and lacks, or is empty.
//
// A limit of G6: a restore or a deregistration forgets what was applied and what a node owes.
// Two names of one storage may want different parameters.
func (w *world) unapplied(v *model.Volume) string {
	d, state := w.backend.disk(v.Handle()), w.store.state
	if d == nil || d.deleted {
		return ""
	}
	remembered := w.forgotten(d.name) == 0
	// Only applying the spec again repeats such a growth.
	if v.GrowsOffline && v.GrowthRefused() && !w.backend.info.Attaches {
		return ""
	}
	if v.Modifying() || remembered && !d.shared && len(v.Spec.Mutable) > 0 && !maps.Equal(d.mutable, v.Spec.Mutable) {
		return fmt.Sprintf("%s has %v, and volume %s wants %v", d.handle.External, d.mutable, v.Key.ID, v.Spec.Mutable)
	}
	if v.Growing() && !w.backend.info.ExpandsOnline && len(state.AttachedTo(d.handle)) > 0 {
		return ""
	}
	written := slices.ContainsFunc(w.machines, func(m *machine) bool {
		return slices.ContainsFunc(m.processes, func(t *task) bool { return writes(t.alloc, d.handle) && m.works(t.alloc) })
	})
	owed := state.Guard(d.handle).Grow.Bytes
	awaitsWriter := owed >= v.Spec.MinBytes && !written
	if owed > 0 && written || v.Growing() && (w.backend.info.Expands || !awaitsWriter) || remembered && d.usable < v.Spec.MinBytes && !awaitsWriter {
		return fmt.Sprintf("%s has %d bytes, %d of them usable and %d owed, and volume %s wants %d",
			d.handle.External, d.bytes, d.usable, owed, v.Key.ID, v.Spec.MinBytes)
	}
	return ""
}
