package nomadcompat

import (
	"cmp"
	"maps"
	"regexp"
	"unicode/utf8"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// ToVolume converts a volume that is to be created, or registered, and leaves it
// unchanged. It ignores the fields that only a server sets, which Terraform sends
// back, and the top-level access and attachment modes that capabilities replaced.
func ToVolume(v *api.CSIVolume, register bool) (model.VolumeKey, model.VolumeSpec, Findings) {
	at := newReview()
	if v == nil {
		at.refuse("the request holds no volume")
		return model.VolumeKey{}, model.VolumeSpec{}, at.review.findings
	}
	key := model.VolumeKey{Namespace: cmp.Or(v.Namespace, model.DefaultNamespace), ID: v.ID}
	at.child("id").segment("id", key.ID)
	at.child("namespace").namespace(key.Namespace)
	if v.Name != "" {
		at.child("name").identifier("name", v.Name)
	}

	spec := model.VolumeSpec{
		Name:     cmp.Or(v.Name, v.ID),
		Plugin:   toPluginID(at.child("plugin_id"), v.PluginID),
		Uses:     toUses(at, v),
		MinBytes: v.RequestedCapacityMin,
		MaxBytes: v.RequestedCapacityMax,
		Source:   toSource(at, v.SnapshotID, v.CloneID),
		Secrets:  toSecrets(at.child("secrets"), v.Secrets),
		Topology: toTopologyRequest(at.child("topology_request"), v.RequestedTopologies),
	}
	spec.Options = toMountOptions(at.child("mount_options"), v.MountOptions, spec.Uses)
	checkCapacity(at, spec.MinBytes, spec.MaxBytes)
	splitParameters(at.child("parameters"), v.Parameters, &spec)
	if register {
		if v.ExternalID != "" {
			at.child("external_id").identifier("external_id", v.ExternalID)
		}
		if spec.Source != (model.Source{}) {
			at.warn("snapshot_id and clone_id have no effect on a registration, whose storage exists already")
		}
		spec.External = model.ExternalID(cmp.Or(v.ExternalID, v.ID))
		spec.Context = toPluginMap(at.child("context"), v.Context)
	} else {
		checkNewStorage(at, v)
	}
	return key, spec, at.review.findings
}

// checkNewStorage refuses what describes storage that already exists.
func checkNewStorage(at field, v *api.CSIVolume) {
	const message = "%s comes from the plugin when it creates a volume; remove it, or use `volume register` for storage that exists"
	if v.ExternalID != "" {
		at.child("external_id").refuse(message, "external_id")
	}
	if len(v.Context) > 0 {
		at.child("context").refuse(message, "context")
	}
}

func toUses(at field, v *api.CSIVolume) []model.Use {
	switch {
	case len(v.RequestedCapabilities) > 0:
	case v.AccessMode != "" || v.AttachmentMode != "":
		at.child("access_mode").refuse("access_mode and attachment_mode belong in a block; put capability { … } around them")
	default:
		at.child("capability").refuse(`a capability is required, like capability { access_mode = "single-node-writer", attachment_mode = "file-system" }`)
	}
	var uses []model.Use
	for i, written := range v.RequestedCapabilities {
		c := orZero(written)
		uses = append(uses, toUse(at.child("capability").index(i), string(c.AccessMode), string(c.AttachmentMode)))
	}
	return uses
}

// checkCapacity applies C35. Zero stands for a bound that is not set.
func checkCapacity(at field, least, most int64) {
	switch {
	case least < 0:
		at.child("capacity_min").refuse("capacity_min must not be negative")
	case most < 0:
		at.child("capacity_max").refuse("capacity_max must not be negative")
	case most != 0 && most < least:
		// Terraform stops retrying only on certain words, such as "requested capacity".
		at.child("capacity_max").refuse("the requested capacity is impossible: capacity_max (%d bytes) is less than capacity_min (%d bytes), "+
			"and in CSI LimitBytes cannot be less than RequiredBytes", most, least)
	}
}

// toPluginMap returns a copy of a map that a plugin will be sent, or nil for an empty one.
func toPluginMap(at field, written map[string]string) map[string]string {
	if len(written) == 0 {
		return nil
	}
	size := 0
	for key, value := range written {
		size += len(key) + len(value)
	}
	if size > maxMapBytes {
		at.refuse("the keys and values in %s exceed CSI's limit of %d bytes in all", at.name, maxMapBytes)
	}
	if _, ok := written[""]; ok {
		at.refuse("%s holds an empty key", at.name)
	}
	return maps.Clone(written)
}

var secretKeyPattern = regexp.MustCompile(`^[A-Za-z0-9._-]*$`)

// toSecrets applies C31. It does not name a malformed key, which may be a misplaced secret.
func toSecrets(at field, secrets map[string]string) model.Secrets {
	for _, key := range sortedKeys(secrets) {
		switch {
		case !secretKeyPattern.MatchString(key):
			at.refuse(`the keys in secrets may hold only letters, digits, "-", "_" and "."`)
		case !utf8.ValidString(secrets[key]):
			at.key(key).refuse("the secret is not valid UTF-8; encode it as its plugin documents, usually in base64")
		}
	}
	return toPluginMap(at, secrets)
}
