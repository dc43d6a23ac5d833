package nomadcompat

import (
	"cmp"
	"maps"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/check"
)

// ToCheckSpec converts the volume, which may be nil, that a check of the plugin is to imitate.
// Without a plugin, the volume may name any. What a check has no use for draws a warning,
// except the ID and the name, which every spec has.
func ToCheckSpec(given *api.CSIVolume, plugin string) (model.VolumeSpec, Findings) {
	at, v := newReview(), orZero(given)
	if plugin != "" && v.PluginID != "" && v.PluginID != plugin {
		at.child("plugin_id").refuse("the spec is for plugin %q, so its secrets are not sent to plugin %q", v.PluginID, plugin)
	}
	unused := map[string]bool{
		"external_id": v.ExternalID != "", "context": len(v.Context) > 0, "snapshot_id": v.SnapshotID != "", "clone_id": v.CloneID != "",
		"topology_request": v.RequestedTopologies != nil,
	}
	parameters := maps.Clone(v.Parameters)
	maps.DeleteFunc(parameters, func(key, _ string) bool {
		name, ours := strings.CutPrefix(key, parameterPrefix)
		if ours && settings[name] != nil {
			unused[name] = true
		}
		return ours && settings[name] != nil
	})
	at.idle("on a check, which makes an empty volume of its own and deletes it", unused)
	uses := v.RequestedCapabilities
	if len(uses) == 0 && v.AccessMode == "" && v.AttachmentMode == "" {
		uses = []*api.CSIVolumeCapability{{
			AccessMode: api.CSIVolumeAccessMode(check.DefaultUse.Access), AttachmentMode: api.CSIVolumeAttachmentMode(check.DefaultUse.Attachment),
		}}
	}
	_, spec, findings := ToVolume(&api.CSIVolume{
		ID: "check", PluginID: cmp.Or(plugin, "any"), RequestedCapabilities: uses, AccessMode: v.AccessMode, AttachmentMode: v.AttachmentMode,
		MountOptions: v.MountOptions, RequestedCapacityMin: v.RequestedCapacityMin, RequestedCapacityMax: v.RequestedCapacityMax,
		Parameters: parameters, Secrets: v.Secrets,
	}, false)
	return spec, append(at.review.findings, findings...)
}

// CheckRequest is the body that asks for a plugin check on one node.
type CheckRequest struct {
	NodeID string
	// Volume is optional.
	Volume *api.CSIVolume
}
