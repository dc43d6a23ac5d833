package attach

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// settleGrowth ends the nodes' debt once each that has the storage, and can extend it, has done so.
func settleGrowth(draft *model.Draft, at *model.Attachment) {
	if at.Grown == 0 {
		return
	}
	guard := *draft.Guard(at.Handle)
	owed := guard.Grow.Bytes
	if owed == 0 || at.Grown < owed || slices.ContainsFunc(draft.AttachedTo(at.Handle), func(other *model.Attachment) bool {
		return other.Phase == model.Attached && other.Grown < owed && extends(draft.State, other)
	}) {
		return
	}
	guard.Grow = model.Extension{}
	draft.Put(&guard)
	for v := range draft.HandleVolumes(at.Handle) {
		if v.Storage.Size() < owed {
			grown, storage := *v, *v.Storage
			storage.Bytes, storage.Granted = owed, owed
			grown.Storage = &storage
			draft.Put(&grown)
		}
	}
}

// extends reports whether the node is sure to take part in a growth. One that only reads a
// filesystem may be unable to, and sees what a writer has added.
func extends(s model.State, at *model.Attachment) bool {
	for a, claim := range s.Claims(at.Handle) {
		if at.Serves(a.ID) && !claim.ReadOnly {
			return true
		}
	}
	return at.Capability.Attachment == model.BlockDevice
}

// growingOffline says that detached storage must grow before it is attached again, or
// returns nil. A growth that the plugin has refused holds up nobody.
func growingOffline(s model.State, h model.Handle) *problem.Problem {
	for v := range s.HandleVolumes(h) {
		if v.GrowsOffline && v.Growing() && !v.GrowthRefused() && !s.Occupied(h) {
			return problem.New(problem.VolumeNotReady, "it is being grown, which its plugin does only while it is detached")
		}
	}
	return nil
}
