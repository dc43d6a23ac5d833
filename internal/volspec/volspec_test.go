package volspec_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/volspec"
)

func parse(t *testing.T, source string) *volspec.File {
	t.Helper()
	file, err := volspec.Parse("v", []byte(source))
	require.NoError(t, err)
	return file
}

func mistakesIn(t *testing.T, source string) string {
	t.Helper()
	_, err := volspec.Parse("v", []byte(source))
	require.True(t, problem.Is(err, problem.Invalid), "%.80q gave %v", source, err)
	return err.Error()
}

func savedOnWindows(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }

// inHCL uses each form that HCL1 accepts and HCL2 does not.
const inHCL = `type = "csi", id = "first" id = "data[0]"
plugin_id = "p"
capacity_min = "10G"
capacity_max = "10GiB"
capability { access_mode = "single-node-writer", attachment_mode = "file-system" }
capability
{
  access_mode = "multi-node-reader-only"
}
mount_options { fs_type = "ext4" mount_flags = ["noatime"] }
secrets { key = <<EOT
line
EOT
}
parameters = {
  "csi.storage.k8s.io/fstype" = "${pvc.metadata.name} %{"
  a.b = true
  mode = 0755
}
context { ratio = 1.50 }
topology_request {
  required { topology { segments { rack = "R1" } } topology { segments { rack = "R2" } } }
}
`

const inJSON = `{
  "type": "csi", "id": "data[0]", "name": null, "plugin_id": "p",
  "capacity_min": 10000000000, "capacity_max": "10GiB",
  "capability": [
    {"access_mode": "single-node-writer", "attachment_mode": "file-system"},
    {"access_mode": "multi-node-reader-only"}
  ],
  "mount_options": {"fs_type": "ext4", "mount_flags": ["noatime"]},
  "secrets": [{"key": "line\n"}],
  "parameters": {"csi.storage.k8s.io/fstype": "${pvc.metadata.name} %{", "a.b": true, "mode": 493},
  "context": {"ratio": 1.5},
  "topology_request": {"required": {"topology": [{"segments": {"rack": "R1"}}, {"segments": {"rack": "R2"}}]}}
}`

func TestParse(t *testing.T) {
	want := &api.CSIVolume{
		ID: "data[0]", PluginID: "p", RequestedCapacityMin: 10e9, RequestedCapacityMax: 10 << 30,
		RequestedCapabilities: []*api.CSIVolumeCapability{
			{AccessMode: "single-node-writer", AttachmentMode: "file-system"}, {AccessMode: "multi-node-reader-only"},
		},
		MountOptions: &api.CSIMountOptions{FSType: "ext4", MountFlags: []string{"noatime"}},
		Secrets:      api.CSISecrets{"key": "line\n"},
		Parameters:   map[string]string{"csi.storage.k8s.io/fstype": "${pvc.metadata.name} %{", "a.b": "1", "mode": "493"},
		Context:      map[string]string{"ratio": "1.5"},
		RequestedTopologies: &api.CSITopologyRequest{Required: []*api.CSITopology{
			{Segments: map[string]string{"rack": "R1"}}, {Segments: map[string]string{"rack": "R2"}},
		}},
	}
	for source, place := range map[string]string{inHCL: "v:8:3", inJSON: "v:6:6"} {
		for _, file := range []*volspec.File{parse(t, source), parse(t, savedOnWindows(source))} {
			assert.Equal(t, want, file.Volume)
			assert.Equal(t, place, file.Positions["capability[1].access_mode"].String())
		}
	}
}

func TestSettingsBecomeReservedParameters(t *testing.T) {
	file := parse(t, `validate = false
mode = 0750
owner = "1:1" protect = true failover = "lease" secrets_from = "a/b"
mutable_parameters { iops = 100 }
snapshots { cron = "@daily" keep = 3 }
parameters { tier = "fast" }`)
	assert.Equal(t, map[string]string{
		"tier": "fast", "berth/validate": "false", "berth/mode": "0750", "berth/owner": "1:1", "berth/protect": "true",
		"berth/failover": "lease", "berth/secrets_from": "a/b", "berth/mutable/iops": "100",
		"berth/snapshots.cron": "@daily", "berth/snapshots.keep": "3",
	}, file.Volume.Parameters)
	assert.Equal(t, "v:2:1", file.Positions[`parameters["berth/mode"]`].String())
}

func TestMistakes(t *testing.T) {
	for source, want := range map[string]string{
		"":                                 `v:1:1: the file describes no volume`,
		"\x7fELF\x00":                      `v:1:5: this is not UTF-8 text`,
		"\nplugin = \"p\"":                 `v:2:1: unknown key "plugin"; did you mean "plugin_id"?`,
		`{"PluginID": "p"}`:                `v:1:2: unknown key "PluginID"; did you mean "plugin_id"?`,
		`capability { acess_mode = "" }`:   `v:1:14: unknown key "acess_mode"; did you mean "access_mode"?`,
		`capability = "x"`:                 `v:1:1: capability must be a block`,
		`id { a = 1 }`:                     `v:1:1: id must be a single value`,
		`type = "host"`:                    `v:1:1: host volumes are not supported yet`,
		`capacity_min = "ten"`:             `v:1:1: capacity_min is not a size`,
		`capacity_min = "1,5GB"`:           `v:1:1: capacity_min is not a size`,
		`capacity_min = -1`:                `v:1:1: capacity_min is not a size`,
		`capacity_min = "15EiB"`:           `v:1:1: capacity_min is not a size`,
		"id = \"a\"\nname =":               `v:2:6: a value is missing`,
		"id = \"a\"\nsecrets {":            `v:2:9: this bracket is never closed`,
		`id = data`:                        `v:1:6: invalid syntax`,
		`id = "\777"`:                      `v:1:6: this string is malformed`,
		`{"id": "a",}`:                     `v:1:12: invalid JSON`,
		"id = " + strings.Repeat("[", 999): `nested too deeply`,
		`validate = false parameters { "berth/validate" = "true" }`: `v:1:1: validate is set twice`,
	} {
		assert.Contains(t, mistakesIn(t, source), want)
	}
}

func TestMistakesNeverRepeatASecret(t *testing.T) {
	require.Equal(t, "hunter2", parse(t, `secrets { key = "hunter2" }`).Volume.Secrets["key"])
	for _, source := range []string{
		`secrets { key = hunter2 }`, `secrets { key "hunter2" }`, `secrets { key "hunter2"`, `secrets { key = "hunter2 }`,
		`secrets { key = ["hunter2"] }`, `secrets { key = "hunter2\q" }`, `secrets { key = "${hunter2" }`, `secrets = "hunter2"`,
		`secrets "hunter2"`, `secrets { key = "a"hunter2"b" }`, `mount_options { mount_flags = [hunter2] }`,
		`mount_options { mount_flags = ["a" "hunter2"] }`, `mount_options { mount_flags = [{ a = hunter2 }] }`,
		`mount_options { mount_flags "hunter2" {} }`, `{"secrets": {"key": hunter2}}`, `{"secrets": {"key": ["hunter2"]}}`,
	} {
		assert.NotContains(t, mistakesIn(t, source), "hunter2")
	}
}

func TestCorpus(t *testing.T) {
	corpus := os.Getenv("BERTH_CORPUS")
	if corpus == "" {
		t.Skip("BERTH_CORPUS is unset; it names a directory of public volume files")
	}
	names, err := filepath.Glob(filepath.Join(corpus, "volumes", "*.hcl"))
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			source, err := os.ReadFile(name)
			require.NoError(t, err)
			assert.NotEmpty(t, parse(t, string(source)).Volume.PluginID)
		})
	}
}
