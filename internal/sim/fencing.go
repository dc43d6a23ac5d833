package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// milestone is something that a history may reach. The tests count them, so that no
// part of the simulator lies idle unnoticed.
type milestone string

const (
	refusedCopy  milestone = "a copy of a data directory is refused"
	sparedNode   milestone = "a down node is spared"
	graceOver    milestone = "a node that left is called down"
	purgedNode   milestone = "a node is purged"
	undoneAttach milestone = "a late attach is undone"
	restored     milestone = "a snapshot is restored"
	adoptedMount milestone = "an unknown mount is adopted"

	grownOnline      milestone = "a controller grows a volume online"
	grownOffline     milestone = "a controller grows a volume offline"
	grownByNode      milestone = "a node alone grows a volume"
	extended         milestone = "a node extends what a controller has grown"
	modified         milestone = "a volume is modified"
	processed        milestone = "a snapshot is cut, and ready later"
	groupSnapshot    milestone = "a group snapshot is ready"
	failedSnapshot   milestone = "a snapshot that failed is cleared away"
	deletedSnapshot  milestone = "a user's delete of a snapshot lands"
	pruned           milestone = "a snapshot is pruned"
	madeEmpty        milestone = "a user creates an empty volume"
	madeByJob        milestone = "a job makes an empty volume"
	madeFromSnapshot milestone = "a volume is made from a snapshot"
	cloned           milestone = "a volume is cloned"
	collected        milestone = "an ephemeral volume is deleted"
	repaired         milestone = "a dead mount is repaired"
	transferred      milestone = "an export or an import has its volume"
)

func handedOver(by model.Evidence) milestone { return milestone("a handover by " + by) }

func madeAs(v *model.Volume) milestone {
	switch {
	case v.Work.Source.Snapshot != "":
		return madeFromSnapshot
	case v.Work.Source.Clone != "":
		return cloned
	case v.Origin != nil:
		return madeByJob
	default:
		return madeEmpty
	}
}

// observe comes just before the store replaces one record with another. Either may be nil.
func (w *world) observe(was, is model.Record) {
	switch is := is.(type) {
	case nil:
		if _, ok := was.(*model.Node); ok {
			w.reached[purgedNode]++
		}
	case *model.Volume:
		if is.Failure != nil {
			delete(w.wishes.deletes, is.Failure.Work)
		}
		if was, ok := was.(*model.Volume); ok && is.Deleting() && !was.Deleting() {
			w.checkProtection(is)
		}
	case *model.Snapshot:
		was, _ := was.(*model.Snapshot)
		w.observeSnapshot(was, is)
	case *model.AllocStatus:
		if a := w.store.state.Alloc(is.ID); is.Phase == model.Running && a != nil && w.store.state.AllocGroup(a).Transfer != "" {
			w.reached[transferred]++
		}
	case *model.Guard:
		if was, ok := was.(*model.Guard); ok && was.Handover != is.Handover {
			w.reached[handedOver(is.Handover.Evidence)]++
		}
	case *model.Absence:
		if is.Spared {
			w.reached[sparedNode]++
		}
		if is.Left && is.Down && !is.Fenced {
			w.reached[graceOver]++
		}
	case *model.Attachment:
		if is.Stray {
			w.reached[adoptedMount]++
		}
		if was, ok := was.(*model.Attachment); ok && is.Forced && !was.Forced {
			w.taken[is.ID] = true
			w.checkForce(is)
		}
	case *model.Strangers:
		if w.restoredAt == 0 && slices.ContainsFunc(is.CSINodes, func(host string) bool { return !w.moved[hostID(host)] }) {
			w.fail(nothingSticks, "the audit takes %v for strangers on %s, but only Berth attaches", is.CSINodes, is.Handle.External)
		}
	}
}

// checkForce comes when storage is taken from a node that has not let it go.
func (w *world) checkForce(at *model.Attachment) {
	if at.Evidence == model.ByOperator || at.Evidence == model.ByReboot {
		return
	}
	if left, ok := w.left[at.Node]; ok && w.now-left < w.leader.clock.span(model.LeaveGrace) {
		w.fail(leftAlone, "%s is taken from %s only %s after it left", at.Handle.External, at.Node, w.now-left)
	}
	// The leader needs a round, and its answers from the store, to act on a silence.
	const lag = 6 * time.Second
	if w.crowded && w.now > max(w.crowdedSince, w.store.stalled)+lag {
		w.fail(leftAlone, "%s is taken from %s while most nodes are silent", at.Handle.External, at.Node)
	}
}

// watchCrowd notes since when most of the nodes that count have been silent.
func (w *world) watchCrowd() {
	var all, silent int
	for n := range w.store.state.Nodes() {
		if absence := w.store.state.Absence(n.ID); absence != nil && (absence.Fenced || w.retired(n.ID)) {
			continue
		}
		all++
		if w.leader.contact.Silence(n.ID, w.leader.clock.steady()) > w.period/2 {
			silent++
		}
	}
	if !w.crowded {
		w.crowdedSince = w.now
	}
	w.crowded = 2*silent > all
}

// retired reports whether the node has been drained, so that its silence is expected.
func (w *world) retired(id model.NodeID) bool {
	s := w.store.state
	return s.Order(id).Ineligible && len(slices.Collect(s.NodeAttachments(id))) == 0 &&
		!slices.ContainsFunc(slices.Collect(s.NodeAllocs(id)), func(a *model.Alloc) bool { return !s.Status(a.ID).Released })
}
