package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestTheNomadCLIManagesNamespacesPoolsAndLaunchesAndFindsByPrefix(t *testing.T) {
	if !enter(t, "nomad") {
		return
	}
	a := rig.Start(t)
	says := func(pattern string, args ...string) {
		t.Helper()
		cmd := exec.CommandContext(rig.Context(t), "nomad", args...)
		cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", "NOMAD_ADDR="+a.API.Address())
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "nomad %q: %s", args, out)
		require.Regexp(t, "(?s)"+pattern, string(out), args)
	}
	says("Successfully applied", "namespace", "apply", "-description", "ours", "team")
	says("default.*team +ours", "namespace", "list")
	says("ours", "namespace", "status", "te")
	says(`"Name": "team"`, "namespace", "inspect", "team")
	says("Successfully deleted", "namespace", "delete", "team")

	says("Successfully applied", "node", "pool", "apply", rig.File(t, "pool.hcl", `node_pool "fast" { description = "quick" }`))
	says("fast +quick", "node", "pool", "list")
	says("quick", "node", "pool", "info", "fa")
	says("ready", "node", "pool", "nodes", "default")
	says("Successfully deleted", "node", "pool", "delete", "fast")

	report := rig.Job{ID: "report", Type: "batch", Script: "true", InJob: `periodic { cron = "0 0 1 1 * 2099" }`}
	says("next launch time: 2099", "job", "run", rig.File(t, "report.hcl", report.String()))
	says(`finished with status "complete"`, "job", "periodic", "force", "rep")
	child := launches(a, "report", func(all []api.JobListStub) bool { return len(all) == 1 && all[0].Status == "dead" })[0]
	says("Next Periodic Launch.*Children Job Summary.*"+child.ID, "job", "status", "report")
	says("batch/periodic", "job", "status")
	says("report", "node", "pool", "jobs", "default")

	alloc := rig.Until(a, "/v1/allocations", func(all []rig.Alloc) bool {
		return all[len(all)-1].JobID == child.ID && all[len(all)-1].Settled
	})
	last := alloc[len(alloc)-1]
	says(child.ID, "status", "report/")
	says("Client Status += complete", "status", last.ID[:9])
	says("Client Status += complete", "alloc", "status", last.ID[:5])
	says("Eligibility", "status", last.NodeID[:8])
	says("job-register", "status", last.EvalID[:8])
	says("page-token", "eval", "list", "-per-page", "1", "-filter", `JobID matches "^report"`)
	says("", "system", "gc")
	says("No instances of periodic job found", "job", "status", "report")
}
