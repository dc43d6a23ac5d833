package e2e

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/crowd"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

// The crowd itself fails the test if a volume is attached twice, or mounted before it is attached.
func TestACrowdOfNodesGetsItsWorkAndGivesItBack(t *testing.T) {
	sandbox.Parallel(t)
	if !sandbox.Enter(t) {
		return
	}
	const nodes, allocs, lost = 40, 200, 4
	work := crowd.Work{Jobs: allocs / 2, Count: 2}
	c := crowd.Start(t, nodes)
	c.CreateVolumes(work)
	c.SubmitJobs(work)
	rig.Eventually(t, "all jobs run", func() bool { return c.Running() == allocs })
	require.Equal(t, allocs, c.Attached())
	perNode := map[string]int{}
	for _, a := range rig.Get[[]rig.Alloc](c.Agent, "/v1/allocations") {
		require.Equal(t, api.AllocClientStatusRunning, a.ClientStatus)
		perNode[a.NodeName]++
	}
	for name, count := range perNode {
		require.Contains(t, []int{6, 7}, count, "node %s has not its share", name)
	}

	for _, n := range c.Nodes[nodes-lost:] {
		n.PowerOff()
	}
	require.Less(t, c.Running(), allocs)
	rig.Eventually(t, "all jobs run again", func() bool { return c.Running() == allocs })
	var down []string
	for _, n := range rig.Get[[]api.NodeListStub](c.Agent, "/v1/nodes") {
		if n.Status == api.NodeStatusDown {
			down = append(down, n.Name)
		}
	}
	require.ElementsMatch(t, []string{"n36", "n37", "n38", "n39"}, down)

	c.PurgeJobs(work)
	rig.Eventually(t, "all volumes are detached", func() bool { return c.Attached() == 0 })
}
