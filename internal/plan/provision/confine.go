package provision

import (
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

// confine keeps a new volume, while ACLs are on, from storage that is or could become another
// namespace's. A plugin knows no namespaces, so only Berth's records can tell.
func confine(draft *model.Draft, v *model.Volume, r Request) *problem.Problem {
	if !draft.Access().Enforced || v.Storage != nil || r.Unconfined {
		return nil
	}
	switch from, why := resolve(draft.State, r.Key.Namespace, r.Spec); {
	case !r.Register && why == nil && from.Source != (model.Source{}) && from.snapshot == nil && from.volume == nil:
		return access.Denial("its source is no volume or snapshot of namespace %q, and any other needs a management token", r.Key.Namespace)
	case !r.Register:
		return nil
	case r.Spec.SkipValidation:
		// Storage that does not exist yet could be named now, and filled by its owner later.
		return access.Denial("`validate = false` needs a management token")
	default:
		return trespass(draft, r.Key, model.Handle{Plugin: r.Spec.Plugin, External: r.Spec.External}, true)
	}
}

// takeTurn makes two drafts that each give a volume a name or storage conflict. Neither would see
// the other's record, and two namespaces could end up with one storage.
func takeTurn(draft *model.Draft) {
	if now := draft.Access(); now.Enforced {
		draft.Put(new(*now))
	}
}

// trespass says why a new volume cannot have the storage, or returns nil.
func trespass(draft *model.Draft, key model.VolumeKey, h model.Handle, registers bool) *problem.Problem {
	for other := range draft.HandleVolumes(h) {
		if other.Key.Namespace == key.Namespace {
			return nil
		}
	}
	for range draft.HandleVolumes(h) {
		if registers {
			return access.Denial("that storage belongs to another namespace, and sharing it needs a management token")
		}
		return problem.New(problem.Conflict, "the plugin answered with storage that already exists in another namespace").Fix("Choose another name.")
	}
	for other := range draft.BusyVolumes() {
		// A copy holds data before the plugin has told its ID.
		copying := other.Storage == nil && other.Work != nil && other.Work.Source != (model.Source{})
		if registers && copying && other.Spec.Plugin == h.Plugin && other.Key.Namespace != key.Namespace {
			return problem.New(problem.Conflict, "plugin %q is filling a volume of another namespace, which could be this storage", h.Plugin).
				Fix("Register it again once that has finished.")
		}
	}
	return nil
}

// confineOutcome is [trespass] for the storage that a first create or validation has answered with.
func confineOutcome(draft *model.Draft, v *model.Volume, storage *model.Storage) *problem.Problem {
	if !draft.Access().Enforced || v.Storage != nil || v.Work.Shared {
		return nil
	}
	takeTurn(draft)
	return trespass(draft, v.Key, model.Handle{Plugin: v.Spec.Plugin, External: storage.External}, v.Work.Step == model.StepValidate)
}
