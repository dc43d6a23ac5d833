package nomadcompat_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func acceptedVolume() *api.CSIVolume {
	return &api.CSIVolume{
		ID: "data[0]", PluginID: "p",
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
	}
}

func inSegment(key, value string) []*api.CSITopology {
	return []*api.CSITopology{{Segments: map[string]string{key: value}}}
}

func TestToVolume(t *testing.T) {
	volume := acceptedVolume()
	volume.RequestedCapabilities = append(volume.RequestedCapabilities, &api.CSIVolumeCapability{AccessMode: "single-node-writer", AttachmentMode: "block-device"})
	volume.RequestedCapacityMin = 1 << 20
	volume.MountOptions = &api.CSIMountOptions{FSType: "xfs", MountFlags: []string{"noatime"}}
	volume.Secrets, volume.Context = api.CSISecrets{}, map[string]string{}
	volume.Parameters = map[string]string{"tier": "fast", "berth/validate": "0"}
	volume.RequestedTopologies = &api.CSITopologyRequest{Required: inSegment("a.io/Zone", "z1"), Preferred: inSegment("a.io/zone", "z1")}
	want := model.VolumeSpec{
		Name: "data[0]", Plugin: "p", MinBytes: 1 << 20,
		Uses:       []model.Use{{Access: model.SingleNodeWriter, Attachment: model.FileSystem}, {Access: model.SingleNodeWriter, Attachment: model.BlockDevice}},
		Options:    model.MountOptions{FSType: "xfs", Flags: model.MountFlags{"noatime"}},
		Parameters: map[string]string{"tier": "fast"},
		Reserved:   map[string]string{"berth/validate": "0"}, SkipValidation: true,
		Topology: &model.TopologyRequest{Required: []model.Topology{{"a.io/Zone": "z1"}}, Preferred: []model.Topology{{"a.io/zone": "z1"}}},
	}
	for register, external := range map[bool]model.ExternalID{false: "", true: "data[0]"} {
		key, spec, findings := nomadcompat.ToVolume(volume, register)
		require.Empty(t, findings)
		want.External = external
		assert.Equal(t, model.VolumeKey{Namespace: "default", ID: "data[0]"}, key)
		assert.Equal(t, want, spec)
	}
	assert.Len(t, volume.Parameters, 2, "the argument is unchanged")
}

func TestToVolumeKeepsNilAndEmptyTopologiesApart(t *testing.T) {
	volume := acceptedVolume()
	_, spec, _ := nomadcompat.ToVolume(volume, false)
	assert.Nil(t, spec.Topology)
	volume.RequestedTopologies = &api.CSITopologyRequest{Required: []*api.CSITopology{}}
	_, spec, findings := nomadcompat.ToVolume(volume, false)
	assert.Empty(t, findings)
	assert.Equal(t, &model.TopologyRequest{Required: []model.Topology{}}, spec.Topology)
}

func TestVolumeRefusals(t *testing.T) {
	const secret = "hunter2"
	type change = func(*api.CSIVolume)
	parameter := func(key, value string) change {
		return func(v *api.CSIVolume) { v.Parameters = map[string]string{key: value} }
	}
	flag := func(flag string) change {
		return func(v *api.CSIVolume) { v.MountOptions = &api.CSIMountOptions{MountFlags: []string{flag}} }
	}
	topology := func(required, preferred []*api.CSITopology) change {
		return func(v *api.CSIVolume) {
			v.RequestedTopologies = &api.CSITopologyRequest{Required: required, Preferred: preferred}
		}
	}
	for want, change := range map[string]change{
		`id: id is required`:                               func(v *api.CSIVolume) { v.ID = "" },
		`id: id "a/b" must not hold a slash`:               func(v *api.CSIVolume) { v.ID = "a/b" },
		`id: id "a " must not begin or end with a space`:   func(v *api.CSIVolume) { v.ID = "a " },
		`name: name is longer than 128 bytes`:              func(v *api.CSIVolume) { v.Name = strings.Repeat("n", 129) },
		`must not hold control characters`:                 func(v *api.CSIVolume) { v.Name = "a\x1b" },
		`plugin_id: plugin_id is required`:                 func(v *api.CSIVolume) { v.PluginID = "" },
		`external_id: external_id comes from the plugin`:   func(v *api.CSIVolume) { v.ExternalID = "x" },
		`context: context comes from the plugin`:           func(v *api.CSIVolume) { v.Context = map[string]string{"a": "b"} },
		`capability: a capability is required`:             func(v *api.CSIVolume) { v.RequestedCapabilities = nil },
		`put capability { … } around them`:                 func(v *api.CSIVolume) { v.RequestedCapabilities, v.AccessMode = nil, "single-node-writer" },
		`"filesystem"; did you mean "file-system"?`:        func(v *api.CSIVolume) { v.RequestedCapabilities[0].AttachmentMode = "filesystem" },
		`capacity_min: capacity_min must not be negative`:  func(v *api.CSIVolume) { v.RequestedCapacityMin = -1 },
		`capacity_max: the requested capacity is impossib`: func(v *api.CSIVolume) { v.RequestedCapacityMin, v.RequestedCapacityMax = 2, 1 },
		`secrets: the keys in secrets may hold only`:       func(v *api.CSIVolume) { v.Secrets = api.CSISecrets{"key=" + secret: ""} },
		`secrets["key"]: the secret is not valid UTF-8`:    func(v *api.CSIVolume) { v.Secrets = api.CSISecrets{"key": secret + "\xff"} },
		`secrets: the keys and values in secrets exceed`:   func(v *api.CSIVolume) { v.Secrets = api.CSISecrets{"key": strings.Repeat(secret, 600)} },
		`is how a disk gets formatted and mounted`:         func(v *api.CSIVolume) { flag(secret)(v); v.RequestedCapabilities[0].AttachmentMode = "block-device" },
		`mount_flags are longer than CSI's limit`:          flag(strings.Repeat(secret, 600)),
		`mount_flags[0]: mount_flags holds [REDACTED]`:     flag("[REDACTED]"),
		`validate must be true or false`:                   parameter("berth/validate", "maybe"),
		`protect must be true or false`:                    parameter("berth/protect", "yes please"),
		`secrets_from must be the path of a variable`:      parameter("berth/secrets_from", "key="+secret),
		`secrets or secrets_from, not both`: func(v *api.CSIVolume) {
			parameter("berth/secrets_from", "a")(v)
			v.Secrets = api.CSISecrets{"key": secret}
		},
		`owner must be in numbers`:                         parameter("berth/owner", "postgres"),
		`mode must be octal`:                               parameter("berth/mode", "0790"),
		`failover must be "lease"`:                         parameter("berth/failover", "detach"),
		`snapshots needs both cron and keep`:               parameter("berth/snapshots.keep", "3"),
		`a volume has one source`:                          func(v *api.CSIVolume) { v.SnapshotID, v.CloneID = "a", "b" },
		`did you mean "berth/owner"?`:                      parameter("berth/onwer", "1"),
		`did you mean "berth/validate"?`:                   parameter("Berth.validate", "false"),
		`preferred.topology[0]: a preferred topology must`: topology(inSegment("zone", "a"), inSegment("zone", "b")),
		`required.topology[0].segments: a topology needs`:  topology([]*api.CSITopology{nil}, nil),
		`segment key "A.io/zone" must be`:                  topology(inSegment("A.io/zone", "a"), nil),
		`the value of segment "zone" must be`:              topology(nil, inSegment("zone", strings.Repeat("a", 64))),
	} {
		volume := acceptedVolume()
		change(volume)
		_, _, findings := nomadcompat.ToVolume(volume, false)
		assertOnlyFinding(t, findings, true, want)
		assert.NotContains(t, findings.Err().Error(), secret)
	}
	_, _, findings := nomadcompat.ToVolume(nil, false)
	assertOnlyFinding(t, findings, true, "the request holds no volume")
}

func TestAScheduleMustComeDue(t *testing.T) {
	for _, cron := range []string{"50-10 3 1 1 *", "0 22-2 1 1 *", "0 3 * 11-2 *", "0 3 30 2 *", "0 3 * * * 1999"} {
		volume := acceptedVolume()
		volume.Parameters = map[string]string{"berth/snapshots.cron": cron, "berth/snapshots.keep": "1"}
		_, _, findings := nomadcompat.ToVolume(volume, false)
		assertOnlyFinding(t, findings, true, "cron names no time to come")
	}
}
