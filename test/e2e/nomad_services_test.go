package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
)

func TestNomadCLIShowsServicesAndChecks(t *testing.T) {
	if !enter(t, "nomad", "busybox") {
		return
	}
	a := rig.Start(t)
	run := func(args ...string) (string, error) {
		cmd := exec.CommandContext(rig.Context(t), "nomad", args...)
		cmd.Env = append(os.Environ(), "NOMAD_ADDR="+rig.Address, "CHECKPOINT_DISABLE=1")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	shows := func(pattern string, args ...string) {
		t.Helper()
		out, err := run(args...)
		require.NoError(t, err, out)
		require.Regexp(t, pattern, out)
	}
	shows("No service registrations found", "service", "list")
	alloc := a.Run(rig.Job{ID: "site", Script: serve, InGroup: dynamicHTTP,
		InTask: serviceBlock("web", `tags = ["a", "b"]`, checkBlock("page", "http", `path = "/"`))})
	untilChecks(a, alloc, map[string]model.CheckHealth{"page": model.CheckPassing})
	shows(`web +\[a,b\]`, "service", "list")
	shows(`web +default +\[a,b\]`, "service", "list", "-namespace", "*")
	shows(fmt.Sprintf(`site +127.0.0.1:%d +\[a,b\]`, hostPort(a, alloc)), "service", "info", "web")
	shows(`Alloc ID += `+alloc.ID, "service", "info", "-verbose", "-per-page", "1", "-filter", `"a" in Tags`, "web")
	shows(`(?s)Name += +page.*Status += +success`, "alloc", "checks", alloc.ID[:8])
	shows(`web +main +page +healthiness +success`, "alloc", "status", alloc.ID)
	out, err := run("service", "delete", "web", untilInstances(a, "web", 1)[0].ID)
	require.Error(t, err)
	require.Contains(t, out, "a registration cannot be deleted")
}
