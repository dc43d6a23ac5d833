// Package audit compares what a plugin says is attached with Berth's own records. It
// undoes only what Berth asked for, and reports the rest. It does no I/O.
package audit

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

const (
	// doubtLife is how long after its detach an attach is still expected to land.
	doubtLife = time.Hour
	// Listings come soon after a doubt, and further apart as it ages.
	shortestPause = 2 * time.Second
	longestPause  = time.Minute
)

// Pause is how long after one listing of the plugin the next is due.
func Pause(s model.State, plugin model.PluginID, now time.Time) time.Duration {
	pause := longestPause
	for doubt := range s.Doubts() {
		if doubt.Attachment.Handle.Plugin == plugin && !doubt.Since.IsZero() {
			pause = min(pause, now.Sub(doubt.Since)/2)
		}
	}
	return max(pause, shortestPause)
}

// Listing is what a plugin said was attached where.
type Listing struct {
	Plugin model.PluginID
	// Before is the state from before the plugin was asked.
	Before    model.State
	Published map[model.ExternalID][]string
}

// Compare puts into the draft what follows from the listing. Storage that the listing lacks
// is left as it is, since listings may have gaps (CSI, ListVolumes).
func Compare(draft *model.Draft, l Listing, newID func() string) {
	for _, external := range slices.Sorted(maps.Keys(l.Published)) {
		if draft.Full() {
			return
		}
		h := model.Handle{Plugin: l.Plugin, External: external}
		// An attachment that came and went while the plugin answered has taken the guard.
		if draft.Guard(h).ModifyIndex != l.Before.Guard(h).ModifyIndex {
			continue
		}
		var strangers []string
		for _, csiNode := range l.Published[external] {
			if !attached(l.Before, h, csiNode) && !attached(draft.State, h, csiNode) && !undoLate(draft, h, csiNode, newID) {
				strangers = append(strangers, csiNode)
			}
		}
		report(draft, h, slices.Compact(slices.Sorted(slices.Values(strangers))))
	}
}

func attached(s model.State, h model.Handle, csiNode string) bool {
	for at := range s.HandleAttachments(h) {
		if at.CSINode == csiNode && at.Phase != model.Stale {
			return true
		}
	}
	return false
}

// undoLate has the storage detached again if an attach of ours may have landed after its detach.
func undoLate(draft *model.Draft, h model.Handle, csiNode string, newID func() string) (ours bool) {
	for doubt := range draft.HandleDoubts(h) {
		again := doubt.Attachment
		if again.CSINode != csiNode {
			continue
		}
		switch at := draft.Attachment(h, again.Node); {
		case at == nil && again.Forced && (draft.Node(again.Node) == nil || draft.Absence(again.Node) != nil):
			// The node may never have cleaned up, so this detach is as forced as the first.
		case at == nil:
			again.ID, again.Forced, again.Evidence = model.AttachmentID(newID()), false, ""
		case at.CSINode != csiNode:
			return false // The node has moved to another machine, which its one record is taken for.
		case at.Phase == model.Stale:
			again = *at
		default:
			return true
		}
		again.Phase, again.Doubtful, again.Abandon, again.Stray = model.Detaching, false, false, false
		draft.Put(&again)
		return true
	}
	return false
}

func report(draft *model.Draft, h model.Handle, strangers []string) {
	switch was := draft.Strangers(h); {
	case slices.Equal(was.CSINodes, strangers) || !named(draft.State, h):
	case len(strangers) == 0:
		draft.Delete(was)
	default:
		draft.Put(&model.Strangers{Handle: h, CSINodes: strangers})
	}
}

func named(s model.State, h model.Handle) bool {
	for range s.HandleVolumes(h) {
		return true
	}
	return false
}

// Sweep dates new doubts, and forgets old ones and what is said of storage that nobody asks about any more.
func Sweep(draft *model.Draft, now time.Time) {
	for doubt := range draft.Doubts() {
		switch {
		case draft.Full():
			return
		case doubt.Since.IsZero():
			draft.Put(&model.Doubt{Attachment: doubt.Attachment, Since: now})
		case now.Sub(doubt.Since) > doubtLife:
			draft.Delete(doubt)
		}
	}
	for ailment := range draft.Ailments() {
		if !draft.Full() && !draft.Occupied(ailment.Handle) {
			draft.Delete(ailment)
		}
	}
	for strangers := range draft.AllStrangers() {
		if !draft.Full() && !named(draft.State, strangers.Handle) {
			draft.Delete(strangers)
		}
	}
}
