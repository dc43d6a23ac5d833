package provision

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Request is a user's wish to create or register a volume, or to do so again.
type Request struct {
	Key      model.VolumeKey
	Spec     model.VolumeSpec
	Register bool
	// Unconfined lets it reach storage that is not known to be its namespace's, although ACLs are on.
	Unconfined bool
	// Origin is set when a job asks.
	Origin *model.Origin
	// Work is the ID to give any work that the request starts.
	Work string
	Now  time.Time
}

// Apply records the request. If the volume then has Work, its outcome is the request's.
func Apply(draft *model.Draft, r Request) *problem.Problem {
	v := &model.Volume{Key: r.Key, Created: r.Now, Changed: r.Now, Spec: r.Spec}
	if stored := draft.Volume(r.Key); stored != nil && stored.Gone() == nil && (stored.Exists() || stored.Work != nil) {
		v = new(*stored)
		r.Spec = merged(v, r.Spec)
	}
	// Validating changes nothing, so another spec may simply take its place.
	if v.Work != nil && v.Work.Step == model.StepValidate && !reflect.DeepEqual(v.Work.Spec, r.Spec) {
		if v.Work = nil; v.Storage == nil {
			v.Spec = r.Spec
		}
	}
	v.Failure, v.Origin = nil, cmp.Or(r.Origin, v.Origin)
	fresh := v.Storage == nil
	_, lack := draft.Credentials(r.Key.Namespace, &r.Spec)
	why := cmp.Or(confine(draft, v, r), lack, checkMutable(draft.State, v, r.Spec), checkSchedule(draft.State, v, r.Spec))
	switch {
	case why != nil:
	case v.Deleting():
		why = problem.New(problem.VolumeNotReady, "it is being deleted")
	case v.Work != nil && !v.Work.Stalled && reflect.DeepEqual(v.Work.Spec, r.Spec):
		return nil
	case v.Work != nil && (!v.Work.Stalled || r.Register):
		why = problem.New(problem.VolumeNotReady, "an earlier request to %s it has not finished", v.Work.Step)
	case v.Storage != nil:
		why = change(draft, v, r)
	case r.Register:
		why = register(draft, v, r)
	default:
		why = create(draft, v, r)
	}
	if why == nil && v.Work == nil {
		why = protect(draft, v.Handle(), v.Spec)
	}
	if why != nil {
		return why.At(r.Key.ID, "", "")
	}
	if fresh {
		takeTurn(draft)
	}
	draft.Put(v)
	return nil
}

// merged fills in what a repeated spec leaves out, so that it erases nothing.
func merged(v *model.Volume, spec model.VolumeSpec) model.VolumeSpec {
	if len(spec.Secrets) == 0 && spec.SecretsFrom() == "" {
		if spec.Secrets = v.Spec.Secrets; v.Spec.SecretsFrom() != "" {
			reserved := map[string]string{model.SecretsFromParameter: v.Spec.SecretsFrom()}
			maps.Copy(reserved, spec.Reserved)
			spec.Reserved = reserved
		}
	}
	if len(spec.Context) == 0 {
		spec.Context = v.Spec.Context
	}
	if spec.Topology == nil && v.Origin != nil {
		spec.Topology = v.Spec.Topology
	}
	if spec.Source == (model.Source{}) && v.Storage != nil {
		spec.Source = v.Spec.Source
	}
	return spec
}

func create(draft *model.Draft, v *model.Volume, r Request) *problem.Problem {
	work := &model.VolumeWork{ID: r.Work, Step: model.StepCreate, Spec: r.Spec}
	controller, why := filler(draft.State, r.Key.Namespace, work)
	switch {
	case why != nil:
		return why
	case !controller.Info.Creates:
		return problem.New(problem.PluginUnsupported, "plugin %q cannot create volumes", r.Spec.Plugin).
			Fix("Make the volume at the back end, and use `berth volume register`.")
	case v.Spec.Name != r.Spec.Name || v.Spec.Plugin != r.Spec.Plugin:
		return problem.New(problem.Conflict, "it already exists with name %q on plugin %q, half created", v.Spec.Name, v.Spec.Plugin).
			Fix("Deregister it first.")
	}
	// A plugin takes one name for one volume (CSI, CreateVolume).
	for other := range draft.NamedVolumes(r.Spec.Plugin, r.Spec.Name) {
		made := other.Exists() && other.Gone() == nil && (other.Storage == nil || other.Storage.Made)
		if made && other.Key != r.Key {
			where := fmt.Sprintf("as volume %q", other.Key.ID)
			if draft.Access().Enforced && other.Key.Namespace != r.Key.Namespace {
				where = "in another namespace"
			}
			return problem.New(problem.Conflict, "name %q already exists on plugin %q, %s", r.Spec.Name, r.Spec.Plugin, where).
				Fix("Choose another name, or the two would be the same storage.")
		}
	}
	holdSource(draft, r.Key.Namespace, r.Spec)
	work.Site = site(controller, v.Work, *work.Fit.Onto(r.Spec))
	if v.Work != nil {
		work.Uncertain = v.Work.Uncertain
	}
	v.Spec, v.Work = r.Spec, work
	return nil
}

// register has the spec validated, or takes it as it is where that is not wanted or
// there is no controller to ask.
func register(draft *model.Draft, v *model.Volume, r Request) *problem.Problem {
	_, controller, why := draft.ControllerFor(Errand(v, r.Spec))
	if why != nil && (draft.Declared(r.Spec.Plugin, model.ControllerPlugin) || !draft.Declared(r.Spec.Plugin, model.NodePlugin)) {
		return why
	}
	if why == nil && controller.Info.HasController && !r.Spec.SkipValidation {
		v.Work = &model.VolumeWork{ID: r.Work, Step: model.StepValidate, Spec: r.Spec, Shared: r.Unconfined && draft.Access().Enforced}
		return nil
	}
	adopt(v, r.Spec, r.Spec.Registered(why == nil && controller.Info.Attaches), r.Now)
	return nil
}

// change applies a spec to a volume that has storage.
func change(draft *model.Draft, v *model.Volume, r Request) *problem.Problem {
	if why := cmp.Or(immutable(v, r.Spec), checkSize(v, r.Spec)); why != nil {
		return why
	}
	if why := prepareGrowth(draft, v, r.Spec); why != nil {
		return why
	}
	r.Spec.External = v.Spec.External
	if !maps.Equal(v.Spec.Mutable, r.Spec.Mutable) {
		doubtMutable(v)
	}
	if slices.Equal(v.Spec.Uses, r.Spec.Uses) && v.Spec.Options.Equal(r.Spec.Options) && maps.Equal(v.Spec.Context, r.Spec.Context) &&
		v.Spec.Lease == r.Spec.Lease {
		adopt(v, r.Spec, nil, r.Now)
		return nil
	}
	if why := inUse(draft, v); why != nil {
		return why.Fix("Capabilities, mount options, context and failover change only while it is unused. %s", why.WayOut)
	}
	return register(draft, v, r)
}

func immutable(v *model.Volume, spec model.VolumeSpec) *problem.Problem {
	var field string
	switch {
	case spec.Plugin != v.Spec.Plugin:
		field = "plugin_id"
	case spec.Name != v.Spec.Name:
		field = "name"
	case spec.External != "" && spec.External != v.Storage.External:
		field = "external_id"
	case !maps.Equal(spec.Parameters, v.Spec.Parameters):
		field = "parameters"
	case !spec.Topology.Equal(v.Spec.Topology):
		field = "topology_request"
	case v.Storage.Made && len(spec.Context) > 0 && !maps.Equal(spec.Context, v.Storage.Context):
		field = "context"
	case spec.Source != v.Spec.Source:
		field = "snapshot_id or clone_id"
	default:
		return nil
	}
	return problem.New(problem.Conflict, "it already exists with a different %s, which cannot change", field).
		Fix("Use another ID, or deregister this one first.")
}
