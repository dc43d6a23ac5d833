package provision

import (
	"cmp"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// source is what a new volume is filled from. Of one that has no record, only the ID is known.
type source struct {
	model.Source
	bytes  int64
	places []model.Topology

	snapshot *model.Snapshot
	volume   *model.Volume
}

// resolve finds the spec's source by the plugin's ID or, failing that, by Berth's name for it.
func resolve(s model.State, namespace string, spec model.VolumeSpec) (source, *problem.Problem) {
	switch {
	case spec.Source.Snapshot != "":
		return resolveSnapshot(s, namespace, spec)
	case spec.Source.Clone != "":
		return resolveClone(s, namespace, spec)
	default:
		return source{}, nil
	}
}

func resolveSnapshot(s model.State, namespace string, spec model.VolumeSpec) (source, *problem.Problem) {
	reference := spec.Source.Snapshot
	snap, member := s.FindSnapshot(spec.Plugin, reference)
	var why *problem.Problem
	switch {
	case snap == nil:
		return source{Source: spec.Source}, nil
	case snap.Namespace != namespace:
		why = problem.New(problem.Invalid, "snapshot %q belongs to another namespace", reference)
	case snap.Failure != nil:
		why = problem.New(problem.SnapshotFailed, "snapshot %q has failed", reference).Fix("Restore another.")
	case snap.Removal != nil:
		why = problem.New(problem.Conflict, "snapshot %q is being deleted", reference).Fix("Restore another.")
	case member == nil:
		why = problem.New(problem.Invalid, "snapshot %q is a group", reference).Fix("Name one member, such as %q.", snap.Key.Name+"/"+snap.Members[0].Volume)
	case !snap.Ready:
		why = problem.New(problem.SnapshotNotReady, "snapshot %q is not ready to be restored yet", reference)
	}
	if why != nil {
		return source{}, why
	}
	found := source{Source: model.Source{Snapshot: member.ID}, bytes: member.Bytes, places: member.Topologies, snapshot: snap}
	if len(found.places) == 0 && snap.Bound {
		found.places = snap.Places
	}
	return found, nil
}

func resolveClone(s model.State, namespace string, spec model.VolumeSpec) (source, *problem.Problem) {
	reference := spec.Source.Clone
	var v *model.Volume
	for named := range s.HandleVolumes(model.Handle{Plugin: spec.Plugin, External: model.ExternalID(reference)}) {
		if v == nil || named.Key.Namespace == namespace {
			v = named
		}
	}
	var why *problem.Problem
	switch v = cmp.Or(v, s.Volume(model.VolumeKey{Namespace: namespace, ID: reference})); {
	case v == nil || !v.Exists():
		return source{Source: spec.Source}, nil
	case v.Key.Namespace != namespace:
		why = problem.New(problem.Invalid, "its source %q belongs to another namespace", reference)
	case v.Spec.Plugin != spec.Plugin:
		why = problem.New(problem.Invalid, "its source %q is on plugin %q, and a clone stays with its plugin", reference, v.Spec.Plugin).
			Fix("Move the data with `berth volume export` and `import`.")
	case v.Storage == nil || s.Deleting(v.Handle()) != nil:
		why = problem.New(problem.VolumeNotReady, "its source %q is being created or deleted, or is gone", reference)
	default:
		return source{Source: model.Source{Clone: string(v.Storage.External)}, bytes: v.Storage.Size(), places: v.Storage.Topologies, volume: v}, nil
	}
	return source{}, why
}

// fit raises the size to the source's, and narrows the topology to where the source is (CSI, CreateVolume).
func (from source) fit(spec model.VolumeSpec) (model.Fit, *problem.Problem) {
	fit := model.Fit{Bytes: from.bytes}
	if spec.MaxBytes != 0 && spec.MaxBytes < from.bytes {
		return fit, problem.New(problem.Invalid, "the requested capacity is smaller than its source, which has %s", humanize.IBytes(uint64(from.bytes))).
			Fix("Raise capacity_max, or leave it out.")
	}
	if len(from.places) == 0 {
		return fit, nil
	}
	asked := cmp.Or(spec.Topology, &model.TopologyRequest{})
	fit.Topology = &model.TopologyRequest{Required: from.places}
	if len(asked.Required) > 0 {
		fit.Topology.Required = overlap(asked.Required, from.places)
	}
	if len(fit.Topology.Required) == 0 {
		return fit, from.elsewhere(problem.Invalid).Fix("Leave out topology_request, or move the data with `berth volume export` and `import`.")
	}
	fit.Topology.Preferred = overlap(asked.Preferred, fit.Topology.Required)
	return fit, nil
}

// overlap lists the places that lie within one of each list, in the order of the first.
func overlap(these, those []model.Topology) (both []model.Topology) {
	for _, this := range these {
		if this.Within(those...) {
			both = append(both, this)
			continue
		}
		both = append(both, slices.DeleteFunc(slices.Clone(those), func(that model.Topology) bool { return !that.Within(this) })...)
	}
	return both
}

func (from source) elsewhere(code problem.Code) *problem.Problem {
	return problem.New(code, "its source can be copied only in %v", from.places)
}

// filler chooses the controller that makes the volume, and gives the work its source.
func filler(s model.State, namespace string, work *model.VolumeWork) (*model.PluginInstance, *problem.Problem) {
	from, why := resolve(s, namespace, work.Spec)
	if why == nil {
		work.Source = from.Source
		work.Fit, why = from.fit(work.Spec)
	}
	if why != nil {
		return nil, why
	}
	controller, why := Creator(s, *work.Fit.Onto(work.Spec))
	switch {
	case why != nil:
		return nil, why
	case from.Snapshot != "" && !controller.Info.Snapshots:
		return nil, controller.ID.Lacks("restore a snapshot", "CREATE_DELETE_SNAPSHOT")
	case from.Clone != "" && !controller.Info.Clones:
		return nil, controller.ID.Lacks("clone a volume", "CLONE_VOLUME")
	case controller.Bound() && len(from.places) > 0 && !controller.Info.Topology.Within(from.places...):
		return nil, problem.New(problem.PluginMissing, "no controller of plugin %q is running in %v, where its source is", controller.ID, from.places)
	}
	return controller, nil
}

// holdSource writes the source's record, so that this draft and a delete of the source conflict.
func holdSource(draft *model.Draft, namespace string, spec model.VolumeSpec) {
	switch from, _ := resolve(draft.State, namespace, spec); {
	case from.snapshot != nil:
		draft.Put(new(*from.snapshot))
	case from.volume != nil:
		draft.DependOn(from.volume)
		draft.TakeGuard(from.volume.Handle())
	}
}

// OutOfReach says why the spec's source cannot fill a volume in the place, or returns nil.
// What is wrong with the source wherever the volume goes is for [Apply] to say.
func OutOfReach(s model.State, namespace string, spec model.VolumeSpec, place model.Topology) *problem.Problem {
	if from, _ := resolve(s, namespace, spec); len(from.places) > 0 && !place.Within(from.places...) {
		return from.elsewhere(problem.NoNode)
	}
	return nil
}

// beingCopied refuses to delete storage that an unfinished snapshot or clone reads from.
func beingCopied(s model.State, v *model.Volume) *problem.Problem {
	if v.Storage == nil {
		return nil
	}
	for snap := range s.HandleSnapshots(v.Handle()) {
		if snap.Step() == model.StepSnapshot {
			return problem.New(problem.VolumeInUse, "it is in use: snapshot %q is being made of it", snap.Key.Name).At(v.Key.ID, "", "").
				Fix("Let that finish, or delete the snapshot.")
		}
	}
	for clone := range s.BusyVolumes() {
		if clone.Work != nil && clone.Spec.Plugin == v.Spec.Plugin && clone.Work.Source.Clone == string(v.Storage.External) {
			return problem.New(problem.VolumeInUse, "it is in use: volume %q is being cloned from it", clone.Key.ID).At(v.Key.ID, "", "").
				Fix("Let that finish, or delete the clone.")
		}
	}
	return nil
}

// checkSchedule refuses a new schedule that no controller would keep.
func checkSchedule(s model.State, v *model.Volume, spec model.VolumeSpec) *problem.Problem {
	if spec.Schedule.Cron == "" || v.Storage != nil && v.Spec.Schedule.Cron != "" {
		return nil
	}
	_, controller, why := s.ControllerFor(Errand(v, spec))
	if why == nil && !controller.Info.Snapshots {
		return controller.ID.Lacks("make snapshots on a schedule", "CREATE_DELETE_SNAPSHOT")
	}
	return why
}
