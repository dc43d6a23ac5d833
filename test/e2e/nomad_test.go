package e2e

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

// nomadCommands are those that Berth promises to answer. The test fails unless each has run, and succeeded.
var nomadCommands = []string{
	"job run", "job plan", "job validate", "job status", "job stop", "job inspect", "job history", "job revert", "job scale", "job restart",
	"job scaling-events", "job promote", "job deployments", "job allocs", "job eval", "job periodic force",
	"deployment list", "deployment status", "deployment pause", "deployment resume", "deployment promote", "deployment fail",
	"eval list", "eval status",
	"alloc status", "alloc logs", "alloc fs", "alloc exec", "alloc stop", "alloc restart", "alloc signal", "alloc checks",
	"node status", "node drain", "node eligibility", "node pool",
	"plugin status",
	"volume create", "volume register", "volume status", "volume deregister", "volume delete", "volume detach",
	"volume snapshot create", "volume snapshot list", "volume snapshot delete",
	"var put", "var get", "var list", "var purge",
	"service list", "service info",
	"namespace apply", "namespace list", "namespace status", "namespace inspect", "namespace delete",
	"operator snapshot save", "operator snapshot restore", "server members", "system gc", "status",
}

// TestTheNomadCLI drives one agent with whichever unmodified nomad is on PATH.
func TestTheNomadCLI(t *testing.T) {
	if !enter(t, "nomad", "busybox", "mkfs.ext4") {
		return
	}
	agent, succeeded := rig.Start(t), new(sync.Map)
	on := func(t *testing.T) nomadCLI {
		own := *agent
		own.T = t
		return nomadCLI{Agent: &own, succeeded: succeeded}
	}
	t.Run("together", func(t *testing.T) {
		for name, script := range map[string]func(nomadCLI){
			"jobs": nomadCLI.jobs, "deployments": nomadCLI.deployments, "restarts": nomadCLI.restarts, "batches": nomadCLI.restartsInBatches,
			"inside a task": nomadCLI.insideATask, "services": nomadCLI.services, "variables": nomadCLI.variables, "volumes": nomadCLI.volumes,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				script(on(t))
			})
		}
	})
	t.Run("namespaces and launches", func(t *testing.T) { on(t).namespacesAndLaunches() })
	t.Run("nodes", func(t *testing.T) { on(t).nodes() })
	t.Run("servers", func(t *testing.T) { on(t).servers() })
	for _, command := range nomadCommands {
		_, ok := succeeded.Load(command)
		assert.True(t, ok || t.Failed(), "no script runs nomad %s", command)
	}
}

// nomadCLI runs Nomad's command line against an agent.
type nomadCLI struct {
	*rig.Agent
	succeeded *sync.Map
}

// run returns the command's two streams and its exit code.
func (n nomadCLI) run(input string, args ...string) (output, remarks string, code int) {
	n.T.Helper()
	var out, errs strings.Builder
	cmd := clientOf(n.T, "nomad", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	err := cmd.Run()
	require.NotNil(n.T, cmd.ProcessState, "%v", err)
	n.T.Logf("nomad %q: %v\n%.4000s%s", args, cmd.ProcessState, &out, &errs)
	if err == nil {
		// The command line carries on after some failed requests, and exits with 0.
		assert.NotRegexp(n.T, `(?i)error|couldn't|unexpected response`, errs.String(), "nomad %q", args)
		assert.NotRegexp(n.T, `(?i)error (retrieving|querying)|couldn't|unexpected response`, out.String(), "nomad %q", args)
		if i := slices.IndexFunc(nomadCommands, func(c string) bool { return strings.HasPrefix(strings.Join(args, " ")+" ", c+" ") }); i >= 0 {
			n.succeeded.Store(nomadCommands[i], true)
		}
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// exits requires the exit code, and returns the output. In the pattern, a dot also matches a newline.
func (n nomadCLI) exits(want int, pattern string, args ...string) string {
	n.T.Helper()
	output, remarks, code := n.run("", args...)
	require.Equal(n.T, want, code, "nomad %q", args)
	assert.Regexp(n.T, "(?s)"+pattern, output+remarks, "nomad %q", args)
	return cmp.Or(output, remarks)
}

func (n nomadCLI) says(pattern string, args ...string) string {
	n.T.Helper()
	return n.exits(0, pattern, args...)
}

// offers reports whether this version's help for the command has the words.
func (n nomadCLI) offers(words string, command ...string) bool {
	help, _ := clientOf(n.T, "nomad", append(command, "-help")...).CombinedOutput()
	return strings.Contains(string(help), words)
}

func (n nomadCLI) jobFile(job rig.Job) string { return rig.File(n.T, "job.hcl", job.String()) }
