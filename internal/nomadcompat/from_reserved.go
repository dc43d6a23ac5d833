package nomadcompat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// Berth's extensions travel in Nomad's API as meta keys and volume parameters with these prefixes.
const (
	metaPrefix      = "berth."
	parameterPrefix = "berth/"
)

// anyKey ends a reserved key that stands for all the keys that begin like it.
const anyKey = "*"

// reservedKeys maps the keys that mean something to the names of their features in a file.
type reservedKeys map[string]string

// isReserved is generous, so that a misspelt key is refused instead of passed on.
func isReserved(key string) bool {
	key = strings.ToLower(key)
	return strings.HasPrefix(key, metaPrefix) || strings.HasPrefix(key, parameterPrefix)
}

// refuse names the feature that a key stands for, or the key that was likely meant.
func (known reservedKeys) refuse(at field, key string) {
	for pattern, feature := range known {
		if stem, open := strings.CutSuffix(pattern, anyKey); key == pattern || open && strings.HasPrefix(key, stem) {
			at.refuse("%s is not supported yet", feature)
			return
		}
	}
	at.refuse("%q is not one of Berth's reserved keys at this level%s", key, problem.Suggest(key, sortedKeys(known)))
}

func checkReservedMeta(owner field, meta map[string]string, known reservedKeys) {
	for _, key := range sortedKeys(meta) {
		at := owner.child("meta").key(key)
		at.argument(key + meta[key])
		if isReserved(key) && (key != fencingMeta || known[key] == "") {
			known.refuse(at, key)
		}
	}
}

func (g groupIn) reservedMeta() reservedKeys {
	known := reservedKeys{}
	for name := range g.group.Volumes {
		known[metaPrefix+"volume."+name+".create."+anyKey] = "create in a volume block"
	}
	return known
}

func reservedTaskMeta(task *api.Task) reservedKeys {
	known := reservedKeys{fencingMeta: "fencing"}
	for _, mount := range task.VolumeMounts {
		known[metaPrefix+"mount."+orZero(mount.Destination)+".sub_path"] = "sub_path"
	}
	return known
}

// The reserved keys that take effect.
const (
	fencingMeta       = metaPrefix + "plugin.fencing"
	validateParameter = parameterPrefix + "validate"
	failoverParameter = parameterPrefix + "failover"
)

var reservedParameters = reservedKeys{
	validateParameter:                     "validate",
	parameterPrefix + "owner":             "owner",
	parameterPrefix + "mode":              "mode",
	parameterPrefix + "protect":           "protect",
	failoverParameter:                     "failover",
	parameterPrefix + "secrets_from":      "secrets_from",
	parameterPrefix + "mutable/" + anyKey: "mutable_parameters",
	parameterPrefix + "snapshots.cron":    "snapshots",
	parameterPrefix + "snapshots.keep":    "snapshots",
}

// splitParameters keeps Berth's own parameters from the plugin.
func splitParameters(at field, parameters map[string]string, spec *model.VolumeSpec) {
	forPlugin, reserved := map[string]string{}, map[string]string{}
	for _, key := range sortedKeys(parameters) {
		switch value := parameters[key]; {
		case key == validateParameter:
			validate, err := strconv.ParseBool(value)
			if err != nil {
				at.key(key).refuse("validate must be true or false")
			}
			spec.SkipValidation, reserved[key] = !validate, value
		case key == failoverParameter:
			spec.Lease, reserved[key] = toFailover(at.key(key), value, spec.Uses), value
		case isReserved(key):
			reservedParameters.refuse(at.key(key), key)
		default:
			forPlugin[key] = value
		}
	}
	spec.Parameters = toPluginMap(at, forPlugin)
	if len(reserved) > 0 {
		spec.Reserved = reserved
	}
}

func toFailover(at field, value string, uses []model.Use) (lease bool) {
	switch {
	case value != "lease":
		at.refuse(`failover must be "lease", or left out`)
	case slices.ContainsFunc(uses, func(use model.Use) bool { return use.Attachment == model.BlockDevice }):
		at.refuse(`failover = "lease" needs a filesystem to shut down; remove it, or the block-device capability`)
	}
	return true
}

// toFencing reads the task's own meta, since a job's or a group's would be refused.
func toFencing(at field, task *api.Task, plugin *model.PluginTask) {
	value, set := task.Meta[fencingMeta]
	switch at, fencing := at.child("meta").key(fencingMeta), model.Fencing(value); {
	case !set:
	case plugin == nil:
		at.refuse("fencing belongs to a plugin, and this task has no csi_plugin block")
	case fencing != model.FencingDetach && fencing != model.FencingNone:
		at.refuse("fencing must be %q or %q", model.FencingDetach, model.FencingNone)
	default:
		plugin.Fencing = fencing
	}
}
