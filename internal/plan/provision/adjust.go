package provision

import (
	"maps"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// checkSize refuses a spec that asks for less than the volume was given.
func checkSize(v *model.Volume, spec model.VolumeSpec) *problem.Problem {
	// Terraform stops retrying only on certain words, such as "requested capacity".
	if spec.MinBytes != 0 && spec.MinBytes < v.Storage.Granted || spec.MaxBytes != v.Spec.MaxBytes && spec.MaxBytes != 0 && spec.MaxBytes < v.Storage.Size() {
		return problem.New(problem.Invalid, "the requested capacity is smaller than the volume, which cannot shrink").
			Fix("Create a smaller one, and move the data with `berth volume export` and `import`.")
	}
	return nil
}

// checkMutable refuses mutable parameters that no controller would take (CSI, ControllerModifyVolume).
func checkMutable(s model.State, v *model.Volume, spec model.VolumeSpec) *problem.Problem {
	if len(spec.Mutable) == 0 || v.Storage != nil && !(&model.Volume{Spec: spec, Storage: v.Storage}).Modifying() {
		return nil
	}
	_, controller, why := s.ControllerFor(Errand(v, spec))
	if why == nil && !controller.Info.Modifies {
		return spec.Plugin.Lacks("take mutable_parameters", "MODIFY_VOLUME")
	}
	return why
}

// doubtMutable forgets the parameters that the volume's spec was changing. A call may have
// changed them unheard, so going back to the earlier value takes a call too.
func doubtMutable(v *model.Volume) {
	if !v.Modifying() {
		return
	}
	storage := *v.Storage
	storage.Mutable = maps.Clone(storage.Mutable)
	maps.DeleteFunc(storage.Mutable, func(key, have string) bool {
		want, ok := v.Spec.Mutable[key]
		return ok && want != have
	})
	v.Storage = &storage
}

// prepareGrowth settles how the storage will reach the spec's size, or says why it cannot.
// Without a controller that grows volumes, the nodes do it alone (CSI, NodeExpandVolume).
func prepareGrowth(draft *model.Draft, v *model.Volume, spec model.VolumeSpec) *problem.Problem {
	guard := *draft.Guard(v.Handle())
	// What the nodes owe under the storage's other names is not this spec's to withdraw.
	var others model.Extension
	reached := v.Storage.Size()
	for other := range draft.HandleVolumes(v.Handle()) {
		if other.Key == v.Key {
			continue
		}
		draft.DependOn(other)
		if reached = max(reached, other.Storage.Size()); other.Growing() && other.Spec.MinBytes <= guard.Grow.Bytes && other.Spec.MinBytes > others.Bytes {
			others = model.Extension{Bytes: other.Spec.MinBytes, Limit: other.Spec.MaxBytes}
		}
	}
	if guard.Grow.Bytes > max(spec.MinBytes, reached) {
		guard.Grow = others
		draft.Put(new(guard))
	}
	if spec.MinBytes <= v.Storage.Size() {
		return nil
	}
	_, controller, why := draft.ControllerFor(Errand(v, spec))
	switch {
	case why == nil && controller.Info.Expands:
		v.GrowsOffline = !controller.Info.ExpandsOnline
		return nil
	case why != nil && draft.Declared(spec.Plugin, model.ControllerPlugin):
		return why
	}
	for _, instance := range draft.Instances(spec.Plugin) {
		if instance.Info.NodeExpands && instance.Info.ExpandsOnline {
			if v.GrowsOffline = false; spec.MinBytes >= guard.Grow.Bytes {
				guard.Grow = model.Extension{Bytes: spec.MinBytes, Limit: spec.MaxBytes}
			}
			draft.Put(&guard)
			return nil
		}
	}
	return spec.Plugin.Lacks("grow a volume to the requested capacity", "EXPAND_VOLUME")
}

// adjustment is the call that would bring the storage closer to its spec, or "".
func adjustment(s model.State, v *model.Volume, controller *model.PluginInstance) model.Step {
	switch {
	case s.Deleting(v.Handle()) != nil:
		return ""
	case v.Growing() && controller.Info.Expands && (!v.GrowsOffline || !s.Occupied(v.Handle())):
		// A refused growth holds up no user, and only an attach would wait for its repetition.
		if v.GrowsOffline && v.GrowthRefused() && !controller.Info.Attaches {
			return ""
		}
		return model.StepExpand
	case v.Modifying() && controller.Info.Modifies:
		return model.StepModify
	default:
		return ""
	}
}

// adjusted records what a growth or a modification has done, under every name of the storage.
func adjusted(draft *model.Draft, call model.Call, reply model.Reply, now time.Time) {
	asked, named := call.Volume.Spec, false
	for v := range draft.HandleVolumes(call.Handle()) {
		next, storage := *v, *v.Storage
		if call.Step == model.StepExpand {
			storage.Bytes, storage.Granted = max(storage.Bytes, reply.Bytes), max(storage.Granted, asked.MinBytes)
		} else if v.Key == call.Volume.Key {
			storage.Mutable = map[string]string{}
			maps.Copy(storage.Mutable, v.Storage.Mutable)
			maps.Copy(storage.Mutable, asked.Mutable)
		}
		next.Storage, next.Setback, next.Changed, named = &storage, nil, now, true
		draft.Put(&next)
	}
	if named && reply.NodeMustGrow {
		guard := *draft.Guard(call.Handle())
		guard.Grow = model.Extension{Bytes: max(reply.Bytes, asked.MinBytes, guard.Grow.Bytes), Limit: asked.MaxBytes}
		if guard.Grow.Limit < guard.Grow.Bytes {
			guard.Grow.Limit = 0
		}
		draft.Put(&guard)
	}
}

func setBack(draft *model.Draft, call model.Call, failure *problem.Problem, failures int) {
	v := draft.Volume(call.Volume.Key)
	if v == nil || v.Generation != call.Volume.Generation || v.Handle() != call.Handle() {
		return
	}
	refused, advice := failure.Code == problem.PluginRefused, "The volume is as it was; apply a corrected spec, or the earlier one."
	if !refused {
		advice = "Berth keeps trying; applying the earlier spec withdraws the change."
	}
	setback := model.Setback{Problem: *failure.At(v.Key.ID, "", string(call.Step)).Fix("%s", advice), Stalled: refused || failures >= patience}
	if v.Setback == nil || *v.Setback != setback {
		next := *v
		next.Setback = &setback
		draft.Put(&next)
	}
}

// Unapplied says why the volume is not yet as its spec wants it, or returns nil. The wait
// is prompt if it will end without anything else happening first.
func Unapplied(s model.State, v *model.Volume) (why *problem.Problem, prompt bool) {
	if v.Storage == nil {
		return nil, false
	}
	attachments, owed := s.AttachedTo(v.Handle()), s.Guard(v.Handle()).Grow.Bytes
	byController := v.Modifying() || v.Growing() && owed < v.Spec.MinBytes
	switch {
	case byController && v.Setback != nil:
		return new(v.Setback.Problem), !v.Setback.Stalled
	case v.Growing() && v.GrowsOffline && len(attachments) > 0 && !v.Modifying():
		return problem.New(problem.Unapplied, "plugin %q grows a volume only while it is detached", v.Spec.Plugin).
			At(v.Key.ID, "", string(model.StepExpand)).Fix("Stop the jobs that use it; it grows before the next one starts."), false
	case byController:
		if _, _, why := s.ControllerFor(Errand(v, v.Spec)); why != nil {
			return why.At(v.Key.ID, "", ""), false
		}
		return problem.New(problem.StepRunning, "waiting for plugin %q to change it", v.Spec.Plugin).At(v.Key.ID, "", ""), true
	case owed == 0:
		return nil, false
	}
	for _, at := range attachments {
		if at.Problem != nil {
			return at.Problem, false
		}
		if at.Phase == model.Attached && at.Grown < owed && s.Absence(at.Node) == nil {
			return problem.New(problem.StepRunning, "waiting for the node to extend it").At(v.Key.ID, s.NodeName(at.Node), string(model.StepExpand)), true
		}
	}
	return problem.New(problem.Unapplied, "the new space is added at its next mount").At(v.Key.ID, "", string(model.StepExpand)), len(attachments) > 0
}
