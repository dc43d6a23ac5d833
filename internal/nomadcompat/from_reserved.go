package nomadcompat

import (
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
		if isReserved(key) {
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
	known := reservedKeys{metaPrefix + "plugin.fencing": "fencing"}
	for _, mount := range task.VolumeMounts {
		known[metaPrefix+"mount."+orZero(mount.Destination)+".sub_path"] = "sub_path"
	}
	return known
}

const validateParameter = parameterPrefix + "validate"

var reservedParameters = reservedKeys{
	validateParameter:                     "validate",
	parameterPrefix + "owner":             "owner",
	parameterPrefix + "mode":              "mode",
	parameterPrefix + "protect":           "protect",
	parameterPrefix + "failover":          "failover",
	parameterPrefix + "secrets_from":      "secrets_from",
	parameterPrefix + "mutable/" + anyKey: "mutable_parameters",
	parameterPrefix + "snapshots.cron":    "snapshots",
	parameterPrefix + "snapshots.keep":    "snapshots",
}

// splitParameters keeps Berth's own parameters from the plugin.
func splitParameters(at field, parameters map[string]string, spec *model.VolumeSpec) {
	forPlugin := map[string]string{}
	for _, key := range sortedKeys(parameters) {
		switch value := parameters[key]; {
		case key == validateParameter:
			validate, err := strconv.ParseBool(value)
			if err != nil {
				at.key(key).refuse("validate must be true or false")
			}
			spec.SkipValidation, spec.Reserved = !validate, map[string]string{key: value}
		case isReserved(key):
			reservedParameters.refuse(at.key(key), key)
		default:
			forPlugin[key] = value
		}
	}
	spec.Parameters = toPluginMap(at, forPlugin)
}
