package e2e

import (
	"path/filepath"
	"slices"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func (n nomadCLI) namespacesAndLaunches() {
	t, a := n.T, n.Agent
	n.says("Successfully applied", "namespace", "apply", "-description", "ours", "team")
	n.says("default.*team +ours", "namespace", "list")
	n.says("ours", "namespace", "status", "te")
	n.says(`"Name": "team"`, "namespace", "inspect", "team")
	n.says("Successfully deleted", "namespace", "delete", "team")
	n.exits(1, "team", "namespace", "status", "team")

	n.says("Successfully applied", "node", "pool", "apply", rig.File(t, "pool.hcl", `node_pool "fast" { description = "quick" }`))
	n.says("fast +quick", "node", "pool", "list")
	n.says("quick", "node", "pool", "info", "fa")
	n.says("ready", "node", "pool", "nodes", "default")
	n.says("Successfully deleted", "node", "pool", "delete", "fast")

	report := rig.Job{ID: "report", Type: "batch", Script: "true", InJob: `periodic { cron = "0 0 1 1 * 2099" }`}
	n.says("next launch time: 2099", "job", "run", n.jobFile(report))
	n.says(`finished with status "complete"`, "job", "periodic", "force", "rep")
	child := launches(a, "report", func(all []api.JobListStub) bool { return len(all) == 1 && all[0].Status == "dead" })[0]
	n.says("Next Periodic Launch.*Children Job Summary.*"+child.ID, "job", "status", "report")
	n.says("batch/periodic", "job", "status")
	n.says("report", "node", "pool", "jobs", "default")

	last := a.Settled(child.ID)[0]
	n.says(child.ID, "status", "report/")
	n.says("Client Status += complete", "status", last.ID[:9])
	n.says("Client Status += complete", "alloc", "status", last.ID[:7])
	n.says("Eligibility", "status", last.NodeID[:8])
	n.says("job-register", "status", last.EvalID[:8])
	n.says("page-token", "eval", "list", "-per-page", "1", "-filter", `JobID matches "^report"`)
	n.says("", "system", "gc")
	n.says("No instances of periodic job found", "job", "status", "report")
}

func (n nomadCLI) nodes() {
	t, alloc := n.T, n.Run(rig.Job{ID: "mover", InGroup: noDeployment})
	node := func() api.Node { return rig.Get[api.Node](n.Agent, "/v1/node/"+alloc.NodeID) }
	n.says(alloc.NodeID[:8]+` .*alpha .*false +eligible +ready`, "node", "status")
	n.says(alloc.NodeID+` .*ready +\d+`, "node", "status", "-verbose", "-allocs", "-os")
	n.says(`Uptime.*Host Resource Utilization.*iB/.*iB/.*`+alloc.ID[:8], "node", "status", alloc.NodeID[:8])
	n.says(`Drivers.*exec +true +true.*`+alloc.ID+`.*Attributes.*kernel.name += linux`, "node", "status", "-verbose", "-self")
	n.says(`CPU Stats.*Memory Stats.*Disk Stats`, "node", "status", "-stats", "-self")

	n.says("ineligible for scheduling", "node", "eligibility", "-disable", alloc.NodeID[:8])
	require.Equal(t, api.NodeSchedulingIneligible, node().SchedulingEligibility)
	n.says(": eligible for scheduling", "node", "eligibility", "-enable", "-self")
	require.Equal(t, api.NodeSchedulingEligible, node().SchedulingEligibility)

	n.says("Drain complete for node", "node", "drain", "-enable", "-yes", "-ignore-system", "-deadline", "1m", alloc.NodeID[:8])
	require.Nil(t, node().DrainStrategy)
	require.Equal(t, api.NodeSchedulingIneligible, node().SchedulingEligibility)
	require.Len(t, n.Settled("mover"), 1)
	n.says("drain strategy unset", "node", "drain", "-disable", "-yes", "-self")
	require.NotEqual(t, alloc.ID, n.Running("mover").ID)
}

func (n nomadCLI) servers() {
	t, file := n.T, filepath.Join(sandbox.Dir(n.T), "state.snap")
	n.says(`alpha\S* +127.0.0.1 +\d+ +alive +true`, "server", "members")
	n.says(`Tags.*alive +true .*region=global`, "server", "members", "-verbose")

	n.says("", "namespace", "apply", "before")
	n.says("State file written", "operator", "snapshot", "save", file)
	n.says("", "namespace", "apply", "after")
	n.says("Snapshot Restored", "operator", "snapshot", "restore", file)
	var names []string
	for _, namespace := range rig.Get[[]api.Namespace](n.Agent, "/v1/namespaces") {
		names = append(names, namespace.Name)
	}
	require.Equal(t, []string{"before", "default"}, slices.Sorted(slices.Values(names)))
}
