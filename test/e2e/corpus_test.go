package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/test/rig"
)

// outOfScope is a refusal, with its line, of a feature that Berth does not set out to have.
var outOfScope = regexp.MustCompile(`\.hcl:\d+.*((vault|connect|device|multiregion|driver "podman") is not supported|needs (Vault|Consul Connect))`)

// TestAServerAcceptsTheCorpus has no node, so nothing is started or pulled. Jobs wait for
// their volumes and plugins, and presuppose only their namespaces.
func TestAServerAcceptsTheCorpus(t *testing.T) {
	corpus := os.Getenv("BERTH_CORPUS")
	if corpus == "" {
		t.Skip("BERTH_CORPUS is unset; it names a directory of public job files and Nomad's parse of each")
	}
	if !enter(t) {
		return
	}
	parsed, err := filepath.Glob(filepath.Join(corpus, "expected", "*.json"))
	require.NoError(t, err)
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", "server { enabled = true }")).Start()
	accepted := 0
	for _, output := range parsed {
		source, err := os.ReadFile(output)
		require.NoError(t, err)
		nomads, err := jobspec.Parse(jobspec.Input{Name: output, Source: source})
		require.NoError(t, err)
		namespace := cmp.Or(*cmp.Or(nomads.Job.Namespace, new("")), api.DefaultNamespace)
		a.Berth("namespace", "apply", namespace)

		file := filepath.Join(corpus, "jobs", strings.TrimSuffix(filepath.Base(output), ".json")+".hcl")
		if result := a.Command("", "job", "run", "-detach", file); result.Code != 0 {
			assert.Regexp(t, outOfScope, result.Output)
			t.Log(result.Output)
			continue
		}
		_, _, err = a.API.Jobs().Deregister(*nomads.Job.ID, true, &api.WriteOptions{Namespace: namespace})
		require.NoError(t, err, "the server does not have the job of %s", file)
		accepted++
	}
	require.NotZero(t, accepted)
	t.Logf("%d of %d jobs were accepted", accepted, len(parsed))
}
