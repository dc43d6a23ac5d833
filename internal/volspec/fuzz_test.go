package volspec_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/volspec"
)

const smallVolume = `id = "v"
plugin_id = "p"
capability { access_mode = "single-node-writer", attachment_mode = "file-system" }
`

// FuzzParse takes a file as far as a server does, to create the volume and to register it.
func FuzzParse(f *testing.F) {
	f.Add(inHCL)
	f.Add(inJSON)
	for _, more := range []string{
		"capacity_min = \"1.5GiB\"\ncapacity_max = 0x7fffffffff\nsnapshot_id = \"s\"",
		"owner = \"1:2\"\nmode = 0750\nprotect = true\nfailover = \"lease\"\nsnapshots { cron = \"@daily\", keep = 3 }",
		"/* c */ secrets { a = <<-E\n  b\n  E\n}\nmutable_parameters { iops = 1e3 } # c\ncontext = { \"k\" = \"${a}\\u00e9\" }",
		"topology_request required topology segments { zone = \"a\" }\nmount_options { mount_flags = [\"ro\", 1] }",
	} {
		f.Add(smallVolume + more)
	}
	f.Add(`{"id": "v", "plugin_id": "p", "name": null, "capacity_min": 1e6, "parameters": [{"a": true}], "capability": [{"access_mode": "multi-node-reader-only", "attachment_mode": "block-device"}]}`)
	examples, err := filepath.Glob("../../examples/*/*.volume.hcl")
	require.NoError(f, err)
	require.NotEmpty(f, examples)
	for _, example := range examples {
		source, err := os.ReadFile(example)
		require.NoError(f, err)
		f.Add(string(source))
	}
	f.Fuzz(func(t *testing.T, source string) {
		file, err := volspec.Parse("v", []byte(source))
		if err != nil {
			require.True(t, problem.Is(err, problem.Invalid), "%v", err)
			require.Regexp(t, "^v:", err.Error(), "the message has no place")
			return
		}
		for _, register := range []bool{false, true} {
			key, spec, findings := nomadcompat.ToVolume(file.Volume, register)
			for _, finding := range findings {
				require.NotEmpty(t, file.Positions.Locate(finding))
			}
			if findings.Err() == nil {
				require.Equal(t, key.ID, filepath.Base(key.ID))
				require.NotEmpty(t, spec.Uses)
				require.True(t, spec.MinBytes >= 0 && (spec.MaxBytes == 0 || spec.MaxBytes >= spec.MinBytes))
			}
		}
	})
}
