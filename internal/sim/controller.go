package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func (b *backend) attach(r *request, d *disk) {
	d.attached[r.host] = r.use.access
	delete(d.cut, r.host)
	if delete(d.unknown, r.host); r.issued <= b.restoredAt {
		d.unknown[r.host] = forgotten
	}
}

// detach always succeeds. Unless it cuts, the machine's mounts work as before.
func (b *backend) detach(r *request, d *disk) {
	if d.unknown[r.host] == late {
		b.reached[undoneAttach]++
	}
	delete(d.attached, r.host)
	delete(d.unknown, r.host)
	d.cut[r.host] = b.cuts
	d.detaches[r.host]++
}

// outOfOrder takes on a call to a controller that does not have its effect in its turn,
// and reports whether the call is one.
//
// A limit of G2, G5 and G6: CSI has no fencing token, so nothing stops a call that was
// rightly issued and then overtaken by a later one, as over a link that its leader has given
// up. Such a call is lost here, unless it is an attach that the audit can find.
func (b *backend) outOfOrder(r *request) bool {
	name, audited := b.name(r), r.step == model.StepAttach && b.info.ListsAttachments
	overtaken := r.issued < b.latest[name]
	b.latest[name] = max(b.latest[name], r.issued)
	switch {
	case overtaken && audited:
		b.land(r, true)
	case overtaken:
		b.logf("plugin", "loses %s, which was overtaken", r)
	case audited && b.chance(b.mix.lateAttaches):
		d := b.disk(r.handle)
		detaches := d.detaches[r.host]
		b.limbo++
		b.after(b.upTo(time.Minute), func() {
			b.limbo--
			b.land(r, d.detaches[r.host] > detaches)
		})
	default:
		return false
	}
	b.reply(r, model.Reply{}, problem.New(problem.PluginUnanswered, "DEADLINE_EXCEEDED"))
	return true
}

// land is the effect of an attach that nobody waits for.
//
// A limit of G2: one that lands after a fencing detach could let the machine mount anew
// before the audit undoes it. Here the machine stays cut off.
func (b *backend) land(r *request, undone bool) {
	d := b.disk(r.handle)
	if d.deleted || d.attached[r.host] != "" {
		return
	}
	b.logf("plugin", "performs %s at last", r)
	b.unchecked = true
	switch {
	case r.issued <= b.restoredAt:
		d.attached[r.host], d.unknown[r.host] = r.use.access, late|forgotten
	case undone:
		d.attached[r.host], d.unknown[r.host] = r.use.access, late
	default:
		b.attach(r, d)
	}
}

// list answers with what is attached at one moment of the call.
func (b *backend) list(r *request) {
	b.after(b.latency(), func() {
		published := map[model.ExternalID][]string{}
		for _, d := range b.disks {
			for _, host := range slices.Sorted(maps.Keys(d.attached)) {
				if !d.deleted {
					published[d.handle.External] = append(published[d.handle.External], string(host))
				}
			}
		}
		b.reply(r, model.Reply{Published: published}, nil)
	})
}
