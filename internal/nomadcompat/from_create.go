package nomadcompat

import (
	"maps"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func createPrefix(volume string) string { return metaPrefix + "volume." + volume + ".create." }

// createBlock is a volume's create block, gathered from the group's meta.
type createBlock struct {
	recipe                        model.Recipe
	parameters, secrets, verbatim map[string]string
}

// toRecipe returns nil for a volume that has no create block.
func (g groupIn) toRecipe(volumeAt field, request model.VolumeRequest) *model.Recipe {
	b := createBlock{parameters: map[string]string{}, secrets: map[string]string{}, verbatim: map[string]string{}}
	for _, key := range sortedKeys(g.group.Meta) {
		if name, ok := strings.CutPrefix(key, createPrefix(request.Name)); ok {
			b.verbatim[name] = g.group.Meta[key]
			b.read(g.at.child("meta").key(key), name, g.group.Meta[key])
		}
	}
	if len(b.verbatim) == 0 {
		return nil
	}
	at, spec := volumeAt.child("create"), &b.recipe.Spec
	spec.Plugin = toPluginID(at.child("plugin_id"), b.verbatim["plugin_id"])
	spec.Source = toSource(at, b.verbatim["snapshot_id"], b.verbatim["clone_id"])
	spec.Uses, spec.Options, spec.Secrets = []model.Use{request.Use}, request.Options, toSecrets(at.child("secrets"), b.secrets)
	checkCapacity(at, spec.MinBytes, spec.MaxBytes)
	splitParameters(at, b.parameters, spec)
	if g.isSystem() {
		at.refuse("create cannot be used in a system job, whose allocations all have index 0")
	}
	if b.recipe.Ephemeral && (spec.Protect || spec.Schedule.Cron != "") {
		at.refuse("an ephemeral volume is deleted with its allocation, so it takes neither protect nor snapshots")
	}
	return &b.recipe
}

func (b *createBlock) read(at field, name, value string) {
	size := func() int64 {
		bytes, ok := model.ParseSize(value)
		if !ok {
			at.refuse(`%s is not a size; write it like "10GiB", "1.5GB" or "500MB"`, name)
		}
		return bytes
	}
	plain := []string{"plugin_id", "snapshot_id", "clone_id"}
	switch block, key, _ := strings.Cut(name, "."); {
	case slices.Contains(plain, name):
	case name == "capacity_min":
		b.recipe.Spec.MinBytes = size()
	case name == "capacity_max":
		b.recipe.Spec.MaxBytes = size()
	case name == "ephemeral":
		b.recipe.Ephemeral = toSwitch(at, name, value)
	case settings[name] != nil && name != "validate":
		b.parameters[parameterPrefix+name] = value
	case block == "parameters" && key != "":
		b.parameters[key] = value
	case block == "mutable_parameters" && key != "":
		b.parameters[parameterPrefix+mutablePrefix+key] = value
	case block == "secrets" && key != "":
		b.secrets[key] = value
	case block == "capability" || block == "mount_options":
		at.refuse("create takes no %s: the volume block's own modes and mount_options are used", block)
	case block == "topology_request":
		at.refuse("create takes no topology_request: the volume is made where the job can run, so use a constraint")
	default:
		known := slices.Concat(plain, slices.Collect(maps.Keys(settings)),
			[]string{"capacity_min", "capacity_max", "ephemeral", "parameters", "mutable_parameters", "secrets"})
		at.refuse("create has no key %q%s", name, problem.Suggest(name, known))
	}
}

func toSource(at field, snapshot, clone string) model.Source {
	if snapshot != "" && clone != "" {
		at.child("clone_id").refuse("a volume has one source; set snapshot_id or clone_id, not both")
	}
	for name, id := range map[string]string{"snapshot_id": snapshot, "clone_id": clone} {
		if id != "" {
			at.child(name).identifier(name, id)
		}
	}
	return model.Source{Snapshot: snapshot, Clone: clone}
}
