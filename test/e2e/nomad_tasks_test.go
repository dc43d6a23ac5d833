package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
)

func TestNomadRestartsSignalsAndStopsAllocations(t *testing.T) {
	if !enter(t, "nomad") {
		return
	}
	a := rig.Start(t)
	nomad := func(args ...string) {
		t.Helper()
		cmd := exec.CommandContext(rig.Context(t), "nomad", args...)
		cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", "NOMAD_ADDR="+a.API.Address())
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%v: %s", args, output)
	}
	alloc := a.Run(rig.Job{ID: "app", Script: noting("main"), InGroup: "update {\nmin_healthy_time = \"0s\"\n}" +
		hookTask("init", model.Prestart, false, "echo ran >> /alloc/data/init", "") + hookTask("bye", model.Poststop, false, "true", "")})
	// Nomad's command restarts no job during a deployment, which a pending poststop task must not hold up.
	rig.Until(a, "/v1/job/app/deployment", func(d api.Deployment) bool { return d.Status == api.DeploymentStatusSuccessful })
	untilNoted(a, alloc, "main", "up")
	nomad("alloc", "signal", "-s", "SIGHUP", alloc.ID[:8], "main")
	untilNoted(a, alloc, "main", "up hup")
	nomad("alloc", "restart", alloc.ID[:8])
	untilNoted(a, alloc, "main", "up hup down up")
	nomad("job", "restart", "-yes", "-on-error=fail", "-all-tasks", "app")
	untilNoted(a, alloc, "main", "up hup down up down up")
	untilNoted(a, alloc, "init", "ran ran")
	nomad("alloc", "status", alloc.ID[:8])
	nomad("job", "restart", "-yes", "-on-error=fail", "-reschedule", "app")
	second := a.Running("app")
	require.NotEqual(t, alloc.ID, second.ID)
	nomad("alloc", "stop", "-detach", "-no-shutdown-delay", second.ID[:8])
	a.UntilAllocs("app", func(allocs []rig.Alloc) bool { return len(allocs) == 3 })
	nomad("job", "stop", "-detach", "-no-shutdown-delay", "app")
	a.Settled("app")
}
