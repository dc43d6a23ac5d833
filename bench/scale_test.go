//go:build bench

package bench

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/crowd"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func TestScale(t *testing.T) {
	for _, nodes := range []int{100, 1000} {
		for _, count := range []int{10, 1} {
			work := crowd.Work{Jobs: 10 * nodes / count, Count: count}
			t.Run(fmt.Sprintf("%dnodes-%djobs", nodes, work.Jobs), func(t *testing.T) { scale(t, nodes, work) })
		}
	}
}

// scale gives each node ten allocations with a volume each, and then takes a tenth of the nodes away.
func scale(t *testing.T, nodes int, work crowd.Work) {
	if !sandbox.Enter(t) {
		return
	}
	// Real nodes would not collect their garbage on the server's cores.
	debug.SetGCPercent(800)
	allocs, began := work.Allocs(), time.Now()
	c := crowd.Start(t, nodes)
	fmt.Printf("FIGURE %d nodes: all joined, and their plugin healthy, in %.1f s\n", nodes, time.Since(began).Seconds())
	step := func(what, aim string, do func()) {
		began, used := time.Now(), cpuTime(t, []int{c.PID()})
		do()
		fmt.Printf("FIGURE %d nodes: %-46s %5.1f s, the server's processor %5.1f s  %s\n",
			nodes, what, time.Since(began).Seconds(), (cpuTime(t, []int{c.PID()}) - used).Seconds(), aim)
	}
	step(fmt.Sprintf("create %d volumes", allocs), "", func() { c.CreateVolumes(work) })
	stopReading := startReading(c, work)
	step(fmt.Sprintf("%d allocations, first submit to all running", allocs), "(aim: 60 s)", func() {
		c.SubmitJobs(work)
		patiently(t, func() bool { return c.Running() == allocs })
	})
	stopReading()
	require.Equal(t, allocs, c.Attached())
	step("until the last deployments have succeeded", "", func() {
		for running := true; running; time.Sleep(time.Second) {
			running = slices.ContainsFunc(rig.Get[[]*api.Deployment](c.Agent, "/v1/deployments?per_page=100&reverse=true"),
				func(d *api.Deployment) bool { return d.Status != api.DeploymentStatusSuccessful })
		}
	})
	step("nothing to do", "", func() { time.Sleep(5 * time.Second) })
	stopReading = startReading(c, work)
	step("nothing to do but answer reads", "", func() { time.Sleep(10 * time.Second) })
	stopReading()
	for _, path := range []string{"/v1/allocations", "/v1/volumes", "/v1/jobs", "/v1/troubles", "/v1/metrics"} {
		step("read all of "+path, "", func() { require.NoError(t, fetch(path)) })
	}

	lost := c.Nodes[nodes-nodes/10:]
	step(fmt.Sprintf("lose %d nodes, until all runs elsewhere", len(lost)), "(15 s of it are the grace)", func() {
		for _, n := range lost {
			n.PowerOff()
		}
		patiently(t, func() bool { return c.Running() == allocs })
	})
	down := strings.Count(c.Log(), "a node is down")
	fmt.Printf("FIGURE %d nodes: %d were called down (aim: %d), and %d other links broke\n", nodes, down, len(lost), c.Breaks())
	assert.Equal(t, len(lost), down)
	step(fmt.Sprintf("purge %d jobs, until all is detached", work.Jobs), "", func() {
		c.PurgeJobs(work)
		patiently(t, func() bool { return c.Attached() == 0 })
	})
	peak := peakMiB(c.PID())
	require.Positive(t, peak, "the server has ended")
	fmt.Printf("FIGURE %d nodes: the server's peak memory %d MiB  (aim: 1024 MiB)\n", nodes, int(peak))
}

func patiently(t *testing.T, done func() bool) {
	require.Eventually(t, done, 10*time.Minute, 50*time.Millisecond)
}
