package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// longestName is the limit of a string (CSI, Size Limits).
	longestName = 128
	// largestGroup keeps a group's transaction within the store's limit.
	largestGroup = 32
)

// Request is a wish for a snapshot.
type Request struct {
	Namespace string
	// Volumes has one ID, unless Group is set.
	Volumes []string
	Group   bool
	// Name is made up if it is empty.
	Name       string
	Parameters map[string]string
	Secrets    model.Secrets
	// ID is unique to the request.
	ID  string
	Now time.Time
}

// Create records the intent to make a snapshot, and returns its record. Asking again for one
// that exists returns that one, whose Life is then not the request's ID.
func Create(draft *model.Draft, r Request) (*model.Snapshot, *problem.Problem) {
	snap, volumes, why := describe(draft.State, r)
	if why != nil {
		return nil, why
	}
	if stored := draft.Snapshot(snap.Key); stored != nil && (stored.Failure == nil || stored.Removal != nil) {
		return repeat(draft, stored, snap)
	}
	// The guard makes this and a delete of the volume conflict.
	for _, v := range volumes {
		draft.DependOn(v)
		draft.TakeGuard(v.Handle())
	}
	draft.Put(snap)
	return snap, nil
}

func repeat(draft *model.Draft, stored, asked *model.Snapshot) (*model.Snapshot, *problem.Problem) {
	sameSources := slices.EqualFunc(stored.Members, asked.Members, func(a, b model.Member) bool { return a.Source == b.Source })
	switch {
	case stored.Removal != nil:
		return nil, problem.New(problem.Conflict, "snapshot %q is being deleted", stored.Key.Name).Fix("Choose another name.")
	case !sameSources || stored.Namespace != asked.Namespace || stored.Group != asked.Group || !maps.Equal(stored.Parameters, asked.Parameters):
		return nil, problem.New(problem.Conflict, "snapshot %q already exists on plugin %q, of another volume or with other parameters", stored.Key.Name, stored.Key.Plugin).
			Fix("Choose another name.")
	case stored.Ready || !stored.Effort.Stalled:
		return stored, nil
	}
	again := *stored
	again.Secrets, again.SecretsFrom, again.Given = asked.Secrets, asked.SecretsFrom, stored.Given.With(asked.Given)
	again.Effort = model.Effort{Request: asked.Life, Uncertain: true}
	draft.Put(&again)
	return &again, nil
}

// describe returns the record that the request would make, or says what is in its way.
func describe(s model.State, r Request) (*model.Snapshot, []*model.Volume, *problem.Problem) {
	volumes, why := sources(s, r)
	if why != nil {
		return nil, nil, why
	}
	first := volumes[0]
	snap := &model.Snapshot{
		Key:       model.SnapshotKey{Plugin: first.Spec.Plugin, Name: cmp.Or(r.Name, stamp(first.Key, r.Now)+"-"+model.Digest(r.ID)[:4])},
		Namespace: r.Namespace, Life: r.ID, Asked: r.Now, Group: r.Group, Parameters: r.Parameters, Secrets: model.Secrets{}, Given: r.Secrets,
	}
	if len(r.Name) > longestName || !utf8.ValidString(r.Name) || strings.ContainsFunc(r.Name, unicode.IsControl) {
		return nil, nil, problem.New(problem.Invalid, "a snapshot's name is text of at most %d bytes, without control characters", longestName)
	}
	for _, v := range volumes {
		snap.Members = append(snap.Members, model.Member{Volume: v.Key.ID, Source: v.Storage.External})
		if why := takeSecrets(s, snap, v); why != nil {
			return nil, nil, why
		}
	}
	slices.SortFunc(snap.Members, func(a, b model.Member) int { return cmp.Compare(a.Source, b.Source) })
	if why := locate(s, snap, volumes); why != nil {
		return nil, nil, why.At(first.Key.ID, "", string(model.StepSnapshot))
	}
	return snap, volumes, nil
}

// takeSecrets adds a volume's secrets to the snapshot's.
func takeSecrets(s model.State, snap *model.Snapshot, v *model.Volume) *problem.Problem {
	present, why := s.Credentials(v.Key.Namespace, &v.Spec)
	if why != nil && len(snap.Given) == 0 {
		return why.At(v.Key.ID, "", string(model.StepSnapshot))
	}
	if path := v.Spec.SecretsFrom(); path != "" && !slices.Contains(snap.SecretsFrom, path) {
		snap.SecretsFrom = append(snap.SecretsFrom, path)
	}
	for _, key := range slices.Sorted(maps.Keys(present.Secrets)) {
		_, given := snap.Given[key]
		if other, ok := snap.Secrets[key]; ok && other != present.Secrets[key] && !given {
			return problem.New(problem.Invalid, "the volumes differ in the secret %q, and a group has one set", key).Fix("Give it with `-secret`.")
		}
		snap.Secrets[key] = present.Secrets[key]
	}
	return nil
}

func sources(s model.State, r Request) (volumes []*model.Volume, _ *problem.Problem) {
	if n := len(r.Volumes); n == 0 || n > largestGroup || n > 1 && !r.Group {
		return nil, problem.New(problem.Invalid, "a snapshot is of one volume, or of a group of at most %d", largestGroup)
	}
	for _, id := range r.Volumes {
		v := s.Volume(model.VolumeKey{Namespace: r.Namespace, ID: id})
		var why *problem.Problem
		switch {
		case v == nil || !v.Exists():
			return nil, problem.New(problem.NotFound, "volume %q not found", id)
		case v.Gone() != nil:
			why = v.Gone()
		case v.Storage == nil || s.Deleting(v.Handle()) != nil:
			why = problem.New(problem.VolumeNotReady, "it is being created or deleted")
		case len(volumes) > 0 && v.Spec.Plugin != volumes[0].Spec.Plugin:
			why = problem.New(problem.Invalid, "it is on another plugin than volume %q, so the two cannot be cut together", volumes[0].Key.ID)
		case slices.ContainsFunc(volumes, func(other *model.Volume) bool { return other.Handle() == v.Handle() }):
			why = problem.New(problem.Invalid, "the group has its storage twice")
		}
		if why != nil {
			return nil, why.At(id, "", "")
		}
		volumes = append(volumes, v)
	}
	return volumes, nil
}

// locate settles which controllers make and keep the snapshot.
func locate(s model.State, snap *model.Snapshot, volumes []*model.Volume) *problem.Problem {
	for _, v := range volumes {
		if len(snap.Places) == 0 {
			snap.Places = v.Storage.Topologies
		}
	}
	_, controller, why := s.ControllerFor(snap.Errand())
	if why != nil {
		return why
	}
	if why := capable(controller, snap.Group); why != nil {
		return why
	}
	snap.Bound = controller.Bound() && len(snap.Places) > 0
	if !snap.Bound || !snap.Group {
		return nil
	}
	for _, instance := range s.Instances(snap.Key.Plugin) {
		outside := func(v *model.Volume) bool {
			return len(v.Storage.Topologies) > 0 && !instance.Info.Topology.Within(v.Storage.Topologies...)
		}
		if instance.Bound() && !slices.ContainsFunc(volumes, outside) {
			snap.Places = []model.Topology{instance.Info.Topology}
			return nil
		}
	}
	return problem.New(problem.Invalid, "the volumes are in different places, so no controller can cut them together").Fix("Snapshot each by itself.")
}

func capable(controller *model.PluginInstance, group bool) *problem.Problem {
	switch {
	case group && !controller.Info.GroupSnapshots:
		return controller.ID.Lacks("snapshot several volumes in one cut", "CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT")
	case !group && !controller.Info.Snapshots:
		return controller.ID.Lacks("make or delete snapshots", "CREATE_DELETE_SNAPSHOT")
	default:
		return nil
	}
}

// stamp names a snapshot after its volume and a time, with room for a suffix.
func stamp(key model.VolumeKey, at time.Time) string {
	const longestID = longestName - 40
	name := key.ID
	if len(name) > longestID || key.Namespace != model.DefaultNamespace {
		name = strings.ToValidUTF8(name[:min(len(name), longestID)], "") + "-" + model.Digest(key.Namespace, key.ID)[:8]
	}
	return name + at.UTC().Format("-20060102-150405")
}
