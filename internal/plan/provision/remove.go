package provision

import (
	"cmp"
	"maps"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Delete records the intent to destroy the volume's storage, unless it has users
// under any name (G7). The secrets override the volume's for this call only.
func Delete(draft *model.Draft, v *model.Volume, secrets model.Secrets, work string) *problem.Problem {
	if v.Deleting() && !v.Work.Stalled {
		return nil
	}
	if v.GoneWith != "" {
		draft.Delete(v)
		return nil
	}
	if why := cmp.Or(protected(draft, v), beingCopied(draft.State, v)); why != nil {
		return why
	}
	if why := inUse(draft, v); why != nil {
		return why
	}
	_, controller, why := draft.ControllerFor(Errand(v, v.Spec))
	if why == nil && !controller.Info.Creates {
		why = problem.New(problem.PluginUnsupported, "plugin %q cannot delete volumes", v.Spec.Plugin).
			Fix("`berth volume deregister` forgets the volume.")
	}
	if why != nil {
		return why.At(v.Key.ID, "", string(model.StepDelete))
	}
	spec := v.Spec
	spec.Secrets = spec.Secrets.With(secrets)
	if _, why := draft.Credentials(v.Key.Namespace, &spec); why != nil && len(secrets) == 0 {
		return why.At(v.Key.ID, "", string(model.StepDelete)).Fix("%s Or give the secrets with `-secret`.", why.WayOut)
	} else if why != nil {
		spec.Reserved = maps.Clone(spec.Reserved)
		delete(spec.Reserved, model.SecretsFromParameter)
	}

	doomed := *v
	doomed.Work, doomed.Failure = &model.VolumeWork{ID: work, Step: model.StepDelete, Spec: spec}, nil
	// A call of the work that this replaces may be in flight.
	if v.Work != nil {
		doomed.Work.Uncertain, doomed.Work.Site, doomed.Work.Source = v.Work.Step != model.StepValidate, v.Work.Site, v.Work.Source
		doomed.Work.Fit = v.Work.Fit
	}
	draft.Put(&doomed)
	return nil
}

// Deregister forgets the volume and leaves its storage as it is.
func Deregister(draft *model.Draft, v *model.Volume) *problem.Problem {
	_, _, noController := draft.ControllerFor(Errand(v, v.Spec))
	if v.Work != nil && !v.Work.Stalled && noController == nil {
		return problem.New(problem.VolumeNotReady, "a request to %s it has not finished", v.Work.Step).At(v.Key.ID, "", "")
	}
	draft.Delete(v)
	if v.Storage == nil {
		return nil
	}
	// Users of the storage under other names need nothing of this one.
	for a, claim := range draft.Holders(v.Handle()) {
		if claim.Volume == v.Key {
			return claim.InUseBy(a, draft.NodeName(a.Node), v.Key)
		}
	}
	draft.TakeGuard(v.Handle())
	for range draft.HandleVolumes(v.Handle()) {
		return nil
	}
	draft.Delete(draft.Guard(v.Handle()))
	draft.Delete(draft.Fill(v.Handle()))
	return nil
}

// protected refuses to delete storage that any of its names protects.
func protected(draft *model.Draft, v *model.Volume) *problem.Problem {
	if v.Spec.Protect {
		return problem.New(problem.Protected, "it is protected from deletion").At(v.Key.ID, "", "")
	}
	for other := range draft.HandleVolumes(v.Handle()) {
		if draft.DependOn(other); other.Spec.Protect {
			return problem.New(problem.Protected, "it is the same storage as volume %q, which is protected from deletion", other.Key.ID).At(v.Key.ID, "", "")
		}
	}
	return nil
}

// protect refuses to promise protection to storage whose delete has begun. It takes the guard, so
// that a delete through another name cannot cross it.
func protect(draft *model.Draft, h model.Handle, spec model.VolumeSpec) *problem.Problem {
	if !spec.Protect {
		return nil
	}
	if draft.Deleting(h) != nil {
		return problem.New(problem.VolumeNotReady, "its storage is being deleted through another volume, so it is too late to protect it")
	}
	draft.TakeGuard(h)
	return nil
}

// inUse names a user of the storage. If there is none it takes the guard, so that a
// placement racing with this draft makes one of the two start again.
func inUse(draft *model.Draft, v *model.Volume) *problem.Problem {
	if v.Storage == nil {
		return nil
	}
	for a, claim := range draft.Holders(v.Handle()) {
		return claim.InUseBy(a, draft.NodeName(a.Node), v.Key)
	}
	for at := range draft.HandleAttachments(v.Handle()) {
		if at.Phase != model.Stale {
			return problem.New(problem.VolumeInUse, "it is in use: still attached to node %s", draft.NodeName(at.Node)).At(v.Key.ID, "", "")
		}
	}
	draft.TakeGuard(v.Handle())
	return nil
}
