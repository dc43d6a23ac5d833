package volspec

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
)

// reservedPrefix marks the parameters that carry Berth's own settings over Nomad's API.
const reservedPrefix = "berth/"

func (d *decoder) volume(root syntax.Node) *api.CSIVolume {
	v := new(api.CSIVolume)
	var settings []syntax.Node
	known := keys{
		"type":             d.volumeType,
		"id":               stringInto(d, &v.ID),
		"name":             stringInto(d, &v.Name),
		"namespace":        stringInto(d, &v.Namespace),
		"plugin_id":        stringInto(d, &v.PluginID),
		"external_id":      stringInto(d, &v.ExternalID),
		"snapshot_id":      stringInto(d, &v.SnapshotID),
		"clone_id":         stringInto(d, &v.CloneID),
		"access_mode":      stringInto(d, &v.AccessMode),
		"attachment_mode":  stringInto(d, &v.AttachmentMode),
		"capacity_min":     d.bytesInto(&v.RequestedCapacityMin),
		"capacity_max":     d.bytesInto(&v.RequestedCapacityMax),
		"secrets":          d.mapInto((*map[string]string)(&v.Secrets)),
		"parameters":       d.mapInto(&v.Parameters),
		"context":          d.mapInto(&v.Context),
		"capability":       repeated(d, &v.RequestedCapabilities, d.capabilityKeys),
		"mount_options":    single(d, &v.MountOptions, d.mountOptionKeys),
		"topology_request": single(d, &v.RequestedTopologies, d.topologyRequestKeys),
	}
	d.addSettingKeys(known, &settings)
	d.block(root, "", known)
	d.applySettings(v, settings)
	return v
}

// single reads a block of which there is one. Several are read as if they were one.
func single[T any](d *decoder, into **T, keysOf func(*T) keys) reader {
	return func(n syntax.Node, at userfile.Path) {
		if *into == nil {
			*into = new(T)
		}
		d.block(n, at, keysOf(*into))
	}
}

func (d *decoder) volumeType(n syntax.Node, _ userfile.Path) {
	switch d.scalar(n, n.Key) {
	case api.CSIVolumeTypeCSI:
	case api.CSIVolumeTypeHost:
		d.mistakes.Add(n.Place, `host volumes are not supported yet; use type = "csi"`)
	default:
		d.mistakes.Add(n.Place, `unknown volume type; use type = "csi"`)
	}
}

func (d *decoder) capabilityKeys(c *api.CSIVolumeCapability) keys {
	return keys{"access_mode": stringInto(d, &c.AccessMode), "attachment_mode": stringInto(d, &c.AttachmentMode)}
}

func (d *decoder) mountOptionKeys(o *api.CSIMountOptions) keys {
	return keys{"fs_type": stringInto(d, &o.FSType), "mount_flags": d.stringsInto(&o.MountFlags)}
}

func (d *decoder) topologyRequestKeys(r *api.CSITopologyRequest) keys {
	topologies := func(into *[]*api.CSITopology) reader {
		return func(n syntax.Node, at userfile.Path) {
			d.block(n, at, keys{"topology": repeated(d, into, func(t *api.CSITopology) keys {
				return keys{"segments": d.mapInto(&t.Segments)}
			})})
		}
	}
	return keys{"required": topologies(&r.Required), "preferred": topologies(&r.Preferred)}
}

// addSettingKeys adds Berth's own keys. Each is collected under the name of the
// reserved parameter that it stands for.
func (d *decoder) addSettingKeys(known keys, settings *[]syntax.Node) {
	as := func(name string) reader {
		return func(n syntax.Node, _ userfile.Path) {
			n.Key = reservedPrefix + name
			*settings = append(*settings, n)
		}
	}
	for _, name := range []string{"owner", "mode", "protect", "failover", "validate", "secrets_from"} {
		known[name] = as(name)
	}
	known["snapshots"] = func(n syntax.Node, at userfile.Path) {
		d.block(n, at, keys{"cron": as("snapshots.cron"), "keep": as("snapshots.keep")})
	}
	known["mutable_parameters"] = func(n syntax.Node, at userfile.Path) {
		for _, body := range n.Bodies(&d.mistakes) {
			for _, child := range body.Children {
				child.Kind, child.Text = syntax.Text, d.scalar(child, "each value in "+n.Key)
				as("mutable/"+child.Key)(child, at)
			}
		}
	}
}

// applySettings keeps each value as it was spelled, so that mode = 0750 stays octal.
func (d *decoder) applySettings(v *api.CSIVolume, settings []syntax.Node) {
	if v.Parameters == nil && len(settings) > 0 {
		v.Parameters = map[string]string{}
	}
	for _, setting := range settings {
		name := setting.Key[len(reservedPrefix):]
		if setting.Kind == syntax.List || setting.Kind == syntax.Object {
			d.mistakes.Add(setting.Place, "%s must be a single value; write it in double quotes", name)
		}
		if _, taken := v.Parameters[setting.Key]; taken {
			d.mistakes.Add(setting.Place, "%s is set twice (it is the parameter %q); keep one", name, setting.Key)
		}
		v.Parameters[setting.Key] = setting.Text
		d.positions[userfile.Path("parameters").Key(setting.Key)] = setting.Place
	}
}
