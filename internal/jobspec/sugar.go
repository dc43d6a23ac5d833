package jobspec

import (
	"fmt"
	"reflect"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/problem/userfile"
)

// sugar holds what a block said beyond the fields of its API struct: Nomad's
// shorthands, and Berth's extensions. It maps a pointer to that struct to a pointer
// to one of the types below.
type sugar map[any]any

// inherited is what a job or a group passes on to its tasks.
type inherited struct {
	Vault   *api.Vault    `hcl:"vault,block"`
	Secrets []*api.Secret `hcl:"secret,block"`
}

// comparison lets an operator be written as an attribute: regexp = "…".
type comparison struct {
	Regexp         *string `hcl:"regexp,optional"`
	Version        *string `hcl:"version,optional"`
	Semver         *string `hcl:"semver,optional"`
	SetContains    *string `hcl:"set_contains,optional"`
	SetContainsAll *string `hcl:"set_contains_all,optional"`
	SetContainsAny *string `hcl:"set_contains_any,optional"`

	DistinctHosts    *bool   `hcl:"distinct_hosts,optional"`
	DistinctProperty *string `hcl:"distinct_property,optional"`
}

type pluginSugar struct {
	Fencing *string `hcl:"fencing,optional"`
}

type mountSugar struct {
	SubPath *string `hcl:"sub_path,optional"`
}

type volumeSugar struct {
	Create options `hcl:"create,block"`
}

// attach gives a struct its sugar and returns that, or the zero Value if it has none.
func (s sugar) attach(target reflect.Value) reflect.Value {
	owner := target.Addr().Interface()
	switch owner.(type) {
	case *api.Job, *api.TaskGroup:
		s[owner] = new(inherited)
	case *api.Constraint, *api.Affinity:
		s[owner] = new(comparison)
	case *api.TaskCSIPluginConfig:
		s[owner] = new(pluginSugar)
	case *api.VolumeMount:
		s[owner] = new(mountSugar)
	case *api.VolumeRequest:
		s[owner] = new(volumeSugar)
	default:
		return reflect.Value{}
	}
	return reflect.ValueOf(s[owner]).Elem()
}

func (d *decoder) passOn(from *inherited, group *api.TaskGroup, at userfile.Path) {
	d.addBlocks(len(from.Secrets)*len(group.Tasks), d.positions[at])
	for _, task := range group.Tasks {
		if task.Vault == nil {
			task.Vault = from.Vault
		}
		task.Secrets = append(task.Secrets, from.Secrets...)
	}
}

// expandComparison rewrites a shorthand into the three parts of a constraint or an affinity.
func (d *decoder) expandComparison(c *comparison, left, operator, right *string, at userfile.Path) {
	use := func(name string, side *string, value *string) {
		if value == nil {
			return
		}
		if *operator != "" && *operator != name {
			d.mistakes.Add(d.positions[at.Field(name)], "%s is a second operator in this block; give each a block of its own", name)
		}
		*operator, *side = name, *value
		d.note(at.Field("value"), d.positions[at.Field(name)])
	}
	use(api.ConstraintRegex, right, c.Regexp)
	use(api.ConstraintVersion, right, c.Version)
	use(api.ConstraintSemver, right, c.Semver)
	use(api.ConstraintSetContains, right, c.SetContains)
	use(api.ConstraintSetContainsAll, right, c.SetContainsAll)
	use(api.ConstraintSetContainsAny, right, c.SetContainsAny)
	use(api.ConstraintDistinctProperty, left, c.DistinctProperty)
	if c.DistinctHosts != nil {
		use(api.ConstraintDistinctHosts, right, new(strconv.FormatBool(*c.DistinctHosts)))
	}
	if *operator == "" {
		*operator = "="
	}
}

// reserve writes one of Berth's extensions as the meta key that carries it over Nomad's API.
func (d *decoder) reserve(meta *map[string]string, owner userfile.Path, key, value string, from userfile.Path) {
	if *meta == nil {
		*meta = map[string]string{}
	}
	if _, taken := (*meta)[key]; taken {
		d.mistakes.Add(d.positions[from], "this is set twice (it is the meta key %q); keep one", key)
	}
	(*meta)[key] = value
	d.note(owner.Field("meta").Key(key), d.positions[from])
}

func (d *decoder) reserveForTask(task *api.Task, at userfile.Path) {
	if plugin, ok := d.sugar[task.CSIPluginConfig].(*pluginSugar); ok && plugin.Fencing != nil {
		d.reserve(&task.Meta, at, "berth.plugin.fencing", *plugin.Fencing, at.Field("csi_plugin").Field("fencing"))
	}
	for i, mount := range task.VolumeMounts {
		subPath, from := d.sugar[mount].(*mountSugar).SubPath, at.Field("volume_mount").Index(i).Field("sub_path")
		switch {
		case subPath == nil:
		case mount.Destination == nil:
			d.mistakes.Add(d.positions[from], "sub_path needs a destination; add one to the block")
		default:
			d.reserve(&task.Meta, at, "berth.mount."+*mount.Destination+".sub_path", *subPath, from)
		}
	}
}

func (d *decoder) reserveForGroup(group *api.TaskGroup, at userfile.Path) {
	for name, volume := range group.Volumes {
		create, from := d.sugar[volume].(*volumeSugar).Create, at.Field("volume").Key(name).Field("create")
		if create != nil && len(create) == 0 {
			d.mistakes.Add(d.positions[from], "create is empty; name at least its plugin_id")
		}
		flatten("berth.volume."+name+".create", create, func(key, value string) {
			d.reserve(&group.Meta, at, key, value, from)
		})
	}
}

// flatten names each value within options by its dotted path. A list of one, such
// as a lone nested block, adds no position to the path.
func flatten(key string, value any, emit func(key, value string)) {
	switch value := value.(type) {
	case nil:
	case options:
		for name, inner := range value {
			flatten(key+"."+name, inner, emit)
		}
	case []any:
		for i, inner := range value {
			if len(value) == 1 {
				flatten(key, inner, emit)
			} else {
				flatten(key+"."+strconv.Itoa(i), inner, emit)
			}
		}
	default:
		emit(key, fmt.Sprint(value))
	}
}
