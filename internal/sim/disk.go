package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// disk is one storage at the back end, with all that is attached and mounted of it.
type disk struct {
	name       string
	handle     model.Handle
	filesystem string
	// asked is when the leader issued the call that made it.
	asked   time.Duration
	deleted bool
	// bytes is its size, and usable is its filesystem's.
	bytes, usable int64
	mutable       map[string]string
	// maker is the volume that it was created as, and shared is set once it may have had another name.
	maker  model.VolumeKey
	shared bool
	// served is the last allocation of an ephemeral one.
	served model.AllocID

	attached, staged map[hostID]model.AccessMode
	// promised holds the nodes on which the plugin takes the disk to be staged, truly or not.
	promised  map[hostID]bool
	published []*publication
	// deadStage holds the machines whose stage answers every access with an error.
	deadStage map[hostID]bool
	// cut holds the machines from which a detach has taken all access, whatever they have mounted.
	cut map[hostID]bool
	// unknown holds the machines that it is attached to although Berth cannot know that.
	unknown map[hostID]surprise
	// detaches counts those that had their effect.
	detaches map[hostID]int
}

// surprise is why Berth cannot know of an attachment. Several reasons may hold.
type surprise int

const (
	// late is an attach that landed after its detach. Only the audit can find it.
	late surprise = 1 << iota
	// forgotten is one from before a restore that no node has told of.
	forgotten
	// overdue is one that its node, having been fenced, told of only after the recovery.
	overdue
)

// publication is a mount at an allocation's target.
type publication struct {
	use
	host  hostID
	alloc model.AllocID
	// hollow is a bind of a staging directory with nothing mounted on it.
	hollow bool
	// dead is a mount that answers every access with an error.
	dead bool
}

func (p *publication) String() string { return fmt.Sprintf("%s on %s (%s)", p.alloc, p.host, p.use) }

// use is how an allocation has, or wants, a disk.
type use struct {
	access   model.AccessMode
	readOnly bool
}

func (u use) String() string {
	if u.readOnly {
		return string(u.access) + ", read-only"
	}
	return string(u.access)
}

// clashes is the table of G2. It does not use the rule that it is there to check.
func (u use) clashes(other use) bool {
	shared := u.access == model.MultiNodeMultiWriter && other.access == model.MultiNodeMultiWriter
	return u.access.SingleNode() || other.access.SingleNode() || !u.readOnly && !other.readOnly && !shared
}

func newDisk(name, id string, asked time.Duration) *disk {
	return &disk{
		name: name, handle: model.Handle{Plugin: pluginID, External: model.ExternalID(name + "-" + id)}, filesystem: id, asked: asked,
		attached: map[hostID]model.AccessMode{}, staged: map[hostID]model.AccessMode{}, promised: map[hostID]bool{},
		cut: map[hostID]bool{}, unknown: map[hostID]surprise{}, detaches: map[hostID]int{}, mutable: map[string]string{}, deadStage: map[hostID]bool{},
	}
}

func (d *disk) publication(host hostID, id model.AllocID) *publication {
	if i := slices.IndexFunc(d.published, func(p *publication) bool { return p.host == host && p.alloc == id }); i >= 0 {
		return d.published[i]
	}
	return nil
}

// sound reports whether there is a mount, and the disk is behind it.
func (p *publication) sound() bool { return p != nil && !p.hollow }

// live reports whether it is sound, and answers.
func (p *publication) live() bool { return p.sound() && !p.dead }

func (d *disk) publishedOn(host hostID) bool {
	return slices.ContainsFunc(d.published, func(p *publication) bool { return p.host == host })
}

// writableFrom reports whether the machine has a mount through which it could write. A
// staged filesystem counts, since it has a journal and a cache of its own.
func (d *disk) writableFrom(host hostID) bool {
	return !d.cut[host] && (d.staged[host] != "" || d.publishedOn(host))
}

// unmount takes the machine's mounts away without the plugin.
func (d *disk) unmount(host hostID) {
	delete(d.staged, host)
	delete(d.deadStage, host)
	d.published = slices.DeleteFunc(d.published, func(p *publication) bool { return p.host == host })
}

// change takes one step up or down on a node.
func (d *disk) change(r *request, stages bool) {
	switch r.step {
	case model.StepStage:
		d.staged[r.host], d.promised[r.host] = r.use.access, true
	case model.StepPublish:
		if d.publication(r.host, r.alloc) == nil {
			d.published = append(d.published, &publication{r.use, r.host, r.alloc, stages && d.staged[r.host] == "", d.deadStage[r.host]})
		}
	case model.StepUnpublish:
		d.published = slices.DeleteFunc(d.published, func(p *publication) bool { return p.host == r.host && p.alloc == r.alloc })
	case model.StepUnstage:
		delete(d.staged, r.host)
		delete(d.deadStage, r.host)
		delete(d.promised, r.host)
	default:
	}
}

// presence names a machine that has the disk attached or mounted and that counts, or is empty.
func (d *disk) presence(counts func(hostID) bool) hostID {
	hosts := slices.AppendSeq(slices.Collect(maps.Keys(d.attached)), maps.Keys(d.staged))
	for _, p := range d.published {
		hosts = append(hosts, p.host)
	}
	if hosts = slices.DeleteFunc(hosts, func(host hostID) bool { return !counts(host) }); len(hosts) == 0 {
		return ""
	}
	return slices.Min(hosts)
}

// holds reports whether the machine can write, or has an attachment that Berth must know of.
func (d *disk) holds(host hostID) bool {
	return d.writableFrom(host) || d.attached[host] != "" && d.unknown[host] == 0
}
