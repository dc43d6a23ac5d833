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

	attached, staged map[model.NodeID]model.AccessMode
	// promised holds the nodes on which the plugin takes the disk to be staged, truly or not.
	promised  map[model.NodeID]bool
	published []*publication
}

// publication is a mount at an allocation's target.
type publication struct {
	use
	node  model.NodeID
	alloc model.AllocID
	// hollow is a bind of a staging directory with nothing mounted on it.
	hollow bool
}

func (p *publication) String() string { return fmt.Sprintf("%s on %s (%s)", p.alloc, p.node, p.use) }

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
		attached: map[model.NodeID]model.AccessMode{}, staged: map[model.NodeID]model.AccessMode{}, promised: map[model.NodeID]bool{},
	}
}

func (d *disk) publication(id model.AllocID) *publication {
	if i := slices.IndexFunc(d.published, func(p *publication) bool { return p.alloc == id }); i >= 0 {
		return d.published[i]
	}
	return nil
}

// sound reports whether there is a mount, and the disk is behind it.
func (p *publication) sound() bool { return p != nil && !p.hollow }

func (d *disk) publishedOn(node model.NodeID) bool {
	return slices.ContainsFunc(d.published, func(p *publication) bool { return p.node == node })
}

// change takes one step up or down.
func (d *disk) change(r *request, stages bool) {
	switch r.step {
	case model.StepAttach:
		d.attached[r.node] = r.use.access
	case model.StepStage:
		d.staged[r.node], d.promised[r.node] = r.use.access, true
	case model.StepPublish:
		if d.publication(r.alloc) == nil {
			d.published = append(d.published, &publication{r.use, r.node, r.alloc, stages && d.staged[r.node] == ""})
		}
	case model.StepUnpublish:
		d.published = slices.DeleteFunc(d.published, func(p *publication) bool { return p.alloc == r.alloc })
	case model.StepUnstage:
		delete(d.staged, r.node)
		delete(d.promised, r.node)
	case model.StepDetach:
		delete(d.attached, r.node)
	default:
	}
}

// presence names a node that has the disk attached or mounted, or is empty.
func (d *disk) presence() model.NodeID {
	nodes := slices.AppendSeq(slices.Collect(maps.Keys(d.attached)), maps.Keys(d.staged))
	for _, p := range d.published {
		nodes = append(nodes, p.node)
	}
	if len(nodes) == 0 {
		return ""
	}
	return slices.Min(nodes)
}
