package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestTheNomadCLISteersDeployments(t *testing.T) {
	if !enter(t, "nomad") {
		return
	}
	a := rig.Start(t)
	nomad := func(code int, words string, args ...string) {
		t.Helper()
		command := exec.CommandContext(rig.Context(t), "nomad", args...)
		command.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", "NOMAD_ADDR="+a.API.Address())
		output, _ := command.CombinedOutput()
		require.Equal(t, code, command.ProcessState.ExitCode(), "%s: %s", args, output)
		require.Contains(t, string(output), words, args)
	}
	file := func(version int) string {
		return rig.File(t, "web.hcl", rolling(version, 2, "canary = 1\nauto_revert = true").String())
	}
	canary := func(version uint64) string {
		return untilDeployment(a, func(d *api.Deployment) bool {
			return d.JobVersion == version && d.TaskGroups["main"].HealthyAllocs == 1
		}).ID[:8]
	}
	nomad(1, "2 create", "job", "plan", file(0))
	nomad(0, "Deployment completed successfully", "job", "run", file(0))
	nomad(0, "2 ignore", "job", "plan", file(0))
	nomad(1, "1 canary", "job", "plan", "-verbose", file(1))
	nomad(0, "", "job", "run", "-detach", file(1))
	id := canary(1)
	nomad(0, "requires manual promotion", "deployment", "status", id)
	nomad(0, "paused", "deployment", "pause", id)
	nomad(0, "is paused", "deployment", "list")
	nomad(0, "resumed", "deployment", "resume", "-detach", id)
	nomad(0, "successful", "job", "promote", "web")
	nomad(0, "Latest Deployment", "job", "status", "web")

	nomad(0, "", "job", "run", "-detach", file(2))
	nomad(0, "Auto-reverted to job version 1", "deployment", "fail", "-detach", canary(2))
	untilDeployed(a, 3)
	nomad(0, "echo v2", "job", "history", "-p", "web")
	nomad(0, "rolling back", "job", "deployments", "web")
	nomad(0, "", "job", "revert", "-detach", "web", "0")
	nomad(0, "", "deployment", "promote", "-detach", canary(4))
	untilDeployed(a, 4)
	nomad(0, "", "job", "scale", "-detach", "web", "1")
	untilDeployed(a, 5)
	nomad(0, "running", "job", "allocs", "web")
	nomad(0, "Deployment Health", "alloc", "status", a.Allocs("web")[0].ID)
	nomad(0, "complete", "job", "eval", "web")
	nomad(0, "job-register", "eval", "list")
	nomad(0, "complete", "eval", "status", rig.Get[[]api.Evaluation](a, "/v1/evaluations")[0].ID)
}
