package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

// noDeployment is InGroup for a job whose monitor has only its evaluation to wait for.
const noDeployment = "update {\nmax_parallel = 0\n}\n"

func (n nomadCLI) jobs() {
	t, job := n.T, rig.Job{ID: "plain", Script: "echo out; echo err >&2; exec sleep 1000", InGroup: noDeployment}
	file := n.jobFile(job)
	n.says("Job validation successful", "job", "validate", file)
	n.exits(1, "vault", "job", "validate", n.jobFile(rig.Job{ID: "plain", InTask: "vault {\n}"}))
	n.exits(1, "No job", "job", "status", "plain")

	n.says(`Allocation "[-\w]{36}" created.*finished with status "complete"`, "job", "run", "-verbose", "-check-index=0", file)
	alloc := n.Running("plain")
	n.exits(1, "Enforcing job modify index 0", "job", "run", "-check-index=0", file)
	n.says(`plain +service +50 +running`, "job", "status")
	n.says(`Status += running.*Summary.*main +0 +0 +1 .*`+alloc.ID[:8], "job", "status", "plai")
	n.says(`Evaluations.*`+alloc.EvalID+`.*`+alloc.ID, "job", "status", "-verbose", "-evals", "-all-allocs", "plain")
	n.says(`ID += plain`, "status", "plain")
	var inspected api.JobRegisterRequest
	require.NoError(t, json.Unmarshal([]byte(n.says("", "job", "inspect", "plain")), &inspected))
	require.Equal(t, []any{"-c", job.Script}, inspected.Job.TaskGroups[0].Tasks[0].Config["args"])
	require.Equal(t, job.String(), rig.Get[api.JobSubmission](n.Agent, "/v1/job/plain/submission").Source)
	if n.offers("-hcl", "job", "inspect") {
		require.Equal(t, strings.TrimSpace(job.String()), strings.TrimSpace(n.says("", "job", "inspect", "-hcl", "plain")))
	}

	n.Printed(alloc, "out")
	n.says(`^out\n$`, "alloc", "logs", "-job", "plain")
	rig.Eventually(t, "the task has written its error", func() bool { return n.Berth("alloc", "logs", "-stderr", alloc.ID) != "" })
	n.says(`^err\n$`, "alloc", "logs", "-stderr", "-tail", "-n", "1", alloc.ID[:8], "main")
	n.says(`Task "main" is "running".*Started.*Placement Metrics`, "alloc", "status", "-verbose", alloc.ID)
	n.says(`"ClientStatus": "running"`, "alloc", "status", "-json", alloc.ID)
	n.says(`TriggeredBy += job-register`, "eval", "status", "-verbose", alloc.EvalID)

	n.says(`finished with status "complete"`, "job", "scale", "plain", "main", "2")
	n.untilRunning("plain", 2)
	n.says(`main +2 +1 +false +submitted using the Nomad CLI`, "job", "scaling-events", "-verbose", "plain")
	n.says(`"Count": 1,`, "job", "inspect", "-version=0", "plain")
	n.says(`Version += 1.*Count: "1" => "2".*Version += 0`, "job", "history", "-p", "plain")
	n.says(`"Count": 2,`, "job", "history", "-json", "-version=1", "plain")
	n.says(`finished with status "complete"`, "job", "revert", "-verbose", "plain", "0")
	n.untilRunning("plain", 1)

	n.says(`finished with status "complete"`, "job", "stop", "-verbose", "plain")
	n.Settled("plain")
	n.says(`dead \(stopped\)`, "job", "status", "-short", "plain")
	if n.offers("  start ", "job") {
		n.says(`finished with status "complete"`, "job", "start", "plain")
		n.untilRunning("plain", 1)
	}
	n.says(`finished with status "complete"`, "job", "stop", "-purge", "plain")
	n.exits(1, "No job", "job", "status", "plain")

	huge := n.jobFile(rig.Job{ID: "huge", InGroup: noDeployment, InTask: "resources {\nmemory = 100000000\n}"})
	n.exits(1, "Failed to place all allocations.*memory", "job", "plan", huge)
	n.exits(2, "failed to place 1 allocation.*memory", "job", "run", huge)
	n.says("Placement Failure.*memory", "job", "status", "huge")
	blocked := rig.Get[[]api.Evaluation](n.Agent, "/v1/evaluations?job=huge&status=blocked")
	require.Len(t, blocked, 1)
	n.says("Status += blocked.*memory", "eval", "status", blocked[0].ID[:8])
	n.says("", "job", "stop", "-detach", "huge")
	require.NotContains(t, n.says("stopped", "job", "status", "huge"), "Placement Failure")
}

// untilRunning returns the job's wanted allocations once there are that many, and all run.
func (n nomadCLI) untilRunning(job string, count int) (running []rig.Alloc) {
	n.T.Helper()
	n.UntilAllocs(job, func(allocs []rig.Alloc) bool {
		running = nil
		for _, alloc := range allocs {
			if alloc.DesiredStatus == "run" && alloc.ClientStatus != "running" {
				return false
			} else if alloc.DesiredStatus == "run" {
				running = append(running, alloc)
			}
		}
		return len(running) == count
	})
	return running
}

func (n nomadCLI) deployments() {
	a := n.Agent
	file := func(version int) string { return n.jobFile(rolling(version, 2, "canary = 1\nauto_revert = true")) }
	canary := func(version uint64) string {
		return untilDeployment(a, func(d *api.Deployment) bool {
			return d.JobVersion == version && d.TaskGroups["main"].HealthyAllocs == 1
		}).ID[:8]
	}
	n.exits(1, "2 create", "job", "plan", file(0))
	n.says("Deployment completed successfully.*Allocations.*running", "job", "run", "-verbose", file(0))
	plan := n.says("2 ignore", "job", "plan", file(0))
	index := fmt.Sprint(*rig.Get[api.Job](a, "/v1/job/web").JobModifyIndex)
	require.Contains(n.T, plan, "-check-index "+index)
	n.exits(1, "1 canary", "job", "plan", "-verbose", file(1))
	n.says("", "job", "run", "-detach", "-check-index", index, file(1))
	id := canary(1)
	n.says("requires manual promotion", "deployment", "status", "-verbose", id)
	n.says("Job ID += web", "status", id)
	n.says("paused", "deployment", "pause", id)
	n.says("is paused", "deployment", "list")
	n.says("resumed", "deployment", "resume", "-detach", id)
	n.says("successful", "job", "promote", "web")
	n.says("Latest Deployment", "job", "status", "web")

	n.says("", "job", "run", "-detach", file(2))
	n.says("Auto-reverted to job version 1", "deployment", "fail", "-detach", canary(2))
	untilDeployed(a, 3)
	n.says("echo v2", "job", "history", "-p", "web")
	n.says(`web +3 .*web +2 .*rolling back.*web +0 `, "job", "deployments", "web")
	n.says("Job Version += 3", "job", "deployments", "-latest", "web")
	n.says("", "job", "revert", "-detach", "web", "0")
	n.says("", "deployment", "promote", "-detach", canary(4))
	untilDeployed(a, 4)
	n.says("", "job", "scale", "-detach", "web", "1")
	untilDeployed(a, 5)
	n.says("running", "job", "allocs", "web")
	n.says("Deployment Health", "alloc", "status", a.Allocs("web")[0].ID)
	n.says("complete", "job", "eval", "web")
	require.Less(n.T, 5, strings.Count(n.says("job-register", "eval", "list", "-job", "web"), " web "))
}
