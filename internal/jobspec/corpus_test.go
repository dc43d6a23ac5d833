package jobspec_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
)

// TestCorpus compares the parse of each jobs/NAME.hcl with Nomad's, in expected/NAME.json.
func TestCorpus(t *testing.T) {
	corpus := os.Getenv("BERTH_CORPUS")
	if corpus == "" {
		t.Skip("BERTH_CORPUS is unset; it names a directory of public job files and Nomad's parse of each")
	}
	outputs, err := filepath.Glob(filepath.Join(corpus, "expected", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, outputs)
	for _, output := range outputs {
		name := strings.TrimSuffix(filepath.Base(output), ".json")
		t.Run(name, func(t *testing.T) {
			want, err := os.ReadFile(output)
			require.NoError(t, err)
			source, err := os.ReadFile(filepath.Join(corpus, "jobs", name+".hcl"))
			require.NoError(t, err)
			for _, input := range [][]byte{source, []byte(savedOnWindows(string(source))), want} {
				file, err := jobspec.Parse(jobspec.Input{Name: name, Source: input})
				require.NoError(t, err)
				got, err := json.Marshal(map[string]any{"Job": file.Job})
				require.NoError(t, err)
				assert.Empty(t, cmp.Diff(setFields(t, want), setFields(t, got)))
			}
		})
	}
}

func savedOnWindows(text string) string {
	return "\uFEFF" + strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace(text)
}

// setFields decodes JSON without its nulls, which differ between versions of the API.
func setFields(t *testing.T, data []byte) (document any) {
	require.NoError(t, json.Unmarshal(data, &document))
	var prune func(any)
	prune = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			maps.DeleteFunc(value, func(_ string, inner any) bool { prune(inner); return inner == nil })
		case []any:
			for _, inner := range value {
				prune(inner)
			}
		}
	}
	prune(document)
	return document
}
