package nomadcompat

import (
	"path"
	"slices"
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

// reservedKeys maps the keys that mean something to "", or to the feature's name if it is not built.
type reservedKeys map[string]string

// isReserved is generous, so that a misspelt key is refused instead of passed on.
func isReserved(key string) bool {
	key = strings.ToLower(key)
	return strings.HasPrefix(key, metaPrefix) || strings.HasPrefix(key, parameterPrefix)
}

// check refuses a feature that is not built, and an unknown key with the one that was likely meant.
func (known reservedKeys) check(at field, key string) {
	for pattern, feature := range known {
		if stem, open := strings.CutSuffix(pattern, anyKey); key == pattern || open && strings.HasPrefix(key, stem) {
			if feature != "" {
				at.refuse("%s is not supported yet", feature)
			}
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
			known.check(at, key)
		}
	}
}

func (g groupIn) reservedMeta() reservedKeys {
	known := reservedKeys{}
	for name, volume := range g.group.Volumes {
		known[createPrefix(name)+anyKey] = ""
		if orZero(volume).Type != api.CSIVolumeTypeCSI {
			known[createPrefix(name)+anyKey] = "create in a host volume"
		}
	}
	return known
}

func reservedTaskMeta(task *api.Task) reservedKeys {
	known := reservedKeys{fencingMeta: ""}
	for _, mount := range task.VolumeMounts {
		known[subPathMeta(mount)] = ""
	}
	return known
}

const fencingMeta = metaPrefix + "plugin.fencing"

func subPathMeta(mount *api.VolumeMount) string {
	return metaPrefix + "mount." + orZero(mount.Destination) + ".sub_path"
}

// toSubPath refuses what plainly leaves the volume. Links and references are the node's to check.
func toSubPath(taskAt field, task *api.Task, mount *api.VolumeMount, volume api.VolumeRequest) string {
	value, set := task.Meta[subPathMeta(mount)]
	switch at := taskAt.child("meta").key(subPathMeta(mount)); {
	case !set:
	case model.AttachmentMode(volume.AttachmentMode) == model.BlockDevice:
		at.refuse("a block device has no sub_path")
	case value == "" || path.IsAbs(value) || slices.Contains(strings.Split(value, "/"), ".."):
		at.refuse(`sub_path %q must be a relative path without "..", like "logs/web"`, value)
	}
	return value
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
