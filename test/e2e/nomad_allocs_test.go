package e2e

import (
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
)

func (n nomadCLI) restarts() {
	a := n.Agent
	alloc := a.Run(rig.Job{ID: "app", Script: noting("main"), InGroup: "update {\nmin_healthy_time = \"0s\"\n}" +
		hookTask("init", model.Prestart, false, "echo ran >> /alloc/data/init", "") + hookTask("bye", model.Poststop, false, "true", "")})
	// Nomad's command restarts no job during a deployment, which a pending poststop task must not hold up.
	rig.Until(a, "/v1/job/app/deployment", func(d api.Deployment) bool { return d.Status == api.DeploymentStatusSuccessful })
	untilNoted(a, alloc, "main", "up")
	n.says("", "alloc", "signal", "-s", "SIGHUP", alloc.ID[:8], "main")
	untilNoted(a, alloc, "main", "up hup")
	n.says("", "alloc", "restart", alloc.ID[:8])
	untilNoted(a, alloc, "main", "up hup down up")
	n.says("Job restarted successfully", "job", "restart", "-yes", "-on-error=fail", "-all-tasks", "app")
	untilNoted(a, alloc, "main", "up hup down up down up")
	untilNoted(a, alloc, "init", "ran ran")
	n.says(`Task "init" \(prestart\).*Task "main".*Total Restarts = 2`, "alloc", "status", alloc.ID[:8])
	n.says(`Allocation "\w+" created.*finished with status "complete"`, "alloc", "stop", "-no-shutdown-delay", alloc.ID[:8])
	next := a.Running("app")
	require.NotEqual(n.T, alloc.ID, next.ID)
	n.says("Replacement Alloc ID += "+next.ID[:8], "alloc", "status", alloc.ID)
	n.says("", "job", "stop", "-detach", "-no-shutdown-delay", "app")
	a.Settled("app")
}

func (n nomadCLI) restartsInBatches() {
	n.Run(rig.Job{ID: "crowd", Count: 3, Script: noting("main"), InGroup: noDeployment})
	first := n.untilRunning("crowd", 3)
	for _, alloc := range first {
		untilNoted(n.Agent, alloc, "main", "up")
	}
	n.says("Restarting 3 allocations.*1st batch of 2.*2nd batch of 1.*Job restarted successfully",
		"job", "restart", "-yes", "-on-error=fail", "-verbose", "-batch-size=2", "-task=main", "crowd")
	for _, alloc := range first {
		untilNoted(n.Agent, alloc, "main", "up down up")
	}
	n.says("Job restarted successfully", "job", "restart", "-yes", "-on-error=fail", "-reschedule", "-batch-size=2", "crowd")
	n.requireReplaced("crowd", first)

	daemon := n.Run(rig.Job{ID: "daemon", Type: "system"})
	n.says("Job restarted successfully", "job", "restart", "-yes", "-on-error=fail", "-reschedule", "daemon")
	n.requireReplaced("daemon", []rig.Alloc{daemon})
}

// requireReplaced requires that each of the allocations has been replaced once.
func (n nomadCLI) requireReplaced(job string, old []rig.Alloc) {
	n.T.Helper()
	for _, alloc := range n.untilRunning(job, len(old)) {
		for _, was := range old {
			require.NotEqual(n.T, was.ID, alloc.ID)
		}
	}
	require.Len(n.T, n.Allocs(job), 2*len(old))
}

func (n nomadCLI) insideATask() {
	t, alloc := n.T, n.Run(rig.Job{ID: "box", InTask: "resources {\nmemory = 32\nmemory_max = 128\n}"})
	echoed, _, code := n.run("a\nb\nc\n", "alloc", "exec", "-job", "box", "sh", "-c", "tee local/lines; exit 7")
	require.Equal(t, rig.Result{Code: 7, Output: "a\nb\nc\n"}, rig.Result{Code: code, Output: echoed})
	n.exits(1, "not in the task's file system", "alloc", "exec", alloc.ID, "no-such-command")
	checkTerminal(t, "nomad", alloc)

	n.says("main/", "alloc", "fs", alloc.ID)
	n.says("text/plain", "alloc", "fs", "-stat", alloc.ID, "main/local/lines")
	n.says("^a\nb\nc\n$", "alloc", "fs", alloc.ID, "main/local/lines")
	n.says("^c\n$", "alloc", "fs", "-tail", "-n", "1", alloc.ID, "main/local/lines")
	n.exits(1, "never shown", "alloc", "fs", alloc.ID, "main/secrets")
	client := followClient(t, "nomad", "alloc", "fs", "-f", alloc.ID, "main/local/lines")
	client.expect("c\n")
	n.says("^$", "alloc", "exec", alloc.ID, "sh", "-c", "echo more >> local/lines")
	client.expect("more\n")
	require.NoError(t, client.cmd.Process.Kill())
	require.Error(t, client.cmd.Wait())

	n.says(`/32 MiB.*Max: 128 MiB`, "alloc", "status", alloc.ID)
	n.says(`Memory Stats.*CPU Stats`, "alloc", "status", "-stats", alloc.ID)
	checkLogsAreFollowed(t, n.Agent, "nomad")
}

func (n nomadCLI) services() {
	a := n.Agent
	n.says("No service registrations found", "service", "list")
	alloc := a.Run(rig.Job{ID: "site", Script: serve, InGroup: dynamicHTTP,
		InTask: serviceBlock("web", `tags = ["a", "b"]`, checkBlock("page", "http", `path = "/"`))})
	untilChecks(a, alloc, map[string]model.CheckHealth{"page": model.CheckPassing})
	n.says(`web +\[a,b\]`, "service", "list")
	n.says(`web +default +\[a,b\]`, "service", "list", "-namespace", "*")
	n.says(fmt.Sprintf(`site +127.0.0.1:%d +\[a,b\]`, hostPort(a, alloc)), "service", "info", "web")
	n.says(`Alloc ID += `+alloc.ID, "service", "info", "-verbose", "-per-page", "1", "-filter", `"a" in Tags`, "web")
	for filter, namespaces := range map[string]int{`"a" in Tags`: 1, `"c" in Tags`: 0, `Services is not empty`: 1} {
		require.Len(n.T, rig.Get[[]api.ServiceRegistrationListStub](a, "/v1/services?filter="+url.QueryEscape(filter)), namespaces, filter)
	}
	n.says(`Name += +page.*Status += +success`, "alloc", "checks", alloc.ID[:8])
	n.says(`web +main +page +healthiness +success`, "alloc", "status", alloc.ID)
	n.exits(1, "a registration cannot be deleted", "service", "delete", "web", untilInstances(a, "web", 1)[0].ID)
}
