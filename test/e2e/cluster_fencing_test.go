package e2e

import (
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// unmoved requires that nothing has been done to the volume since the last writer started, an
// earlier node's clean-up aside. Another volume is first used from end to end on the spare
// node, so that every loop has had its turn.
func (v *voyage) unmoved(spare *rig.Machine) {
	v.T.Helper()
	v.Create(rig.Volume{ID: "turn"})
	v.Output(rig.Job{ID: "turn", Volume: "turn", InJob: rig.OnlyOn(spare), Script: "true"})
	v.Berth("job", "stop", "-purge", "turn")
	v.Berth("volume", "delete", "turn")
	calls := slices.DeleteFunc(v.plugin.About(v.scribe), func(call strict.Call) bool {
		return (call.RPC == strict.Unpublish || call.RPC == strict.Unstage) && call.Process.NodeID != "csi-"+v.node().Name
	})
	last := calls[len(calls)-1]
	require.Equal(v.T, strict.Publish, last.RPC)
	require.Equal(v.T, "csi-"+v.node().Name, last.Process.NodeID)
	v.scribe.Intact(v.allocs...)
}

// waitsForEvidence requires that the writer's replacement is placed, is held back, and says what would free it.
func (v *voyage) waitsForEvidence() {
	v.T.Helper()
	node := v.node()
	next, why := v.Waiting(v.scribe.Job.ID, problem.Unfenced)
	require.NotEqual(v.T, node.Name, next.NodeName)
	status := v.Berth("alloc", "status", next.ID)
	for _, way := range []string{"node returns", "berth node fence " + node.Name, `fencing = "detach"`, `failover = "lease"`} {
		require.Contains(v.T, why.WayOut, way)
		require.Contains(v.T, status, way)
	}
	v.unmoved(v.NodeOf(next))
}

func TestWithoutFencingAVolumeWaitsForItsNodeOrAnOperator(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Grace: grace})
	p := c.Plugin(strict.Settings{}, "")
	v := embark(c, p, "db", c.Nodes[0])

	t.Log("the node returns, and unmounts")
	node := v.node()
	node.Partition()
	v.waitsForEvidence()
	v.stays()
	node.Heal()
	v.moves(cleanedUp)
	v.cleansUp(node)

	t.Log("the node returns with a new boot ID, and cannot unmount")
	node = v.node()
	node.PowerOff()
	v.waitsForEvidence()
	stuck := p.Fault(strict.Fault{RPC: strict.Unpublish, Code: strict.DeadBackEnd().Code})
	node.Boot()
	v.moves(timedOut, outOfService)
	require.NoError(t, stuck.Clear())
	v.cleansUp(node)

	t.Log("an operator fences the node")
	node = v.node()
	require.Contains(t, c.Refused("", "node", "fence", node.Name), node.Name)
	v.unmoved(node)
	node.PowerOff()
	v.waitsForEvidence()
	require.Contains(t, c.Refused("", "volume", "detach", "db", node.Name), "berth node fence")
	require.Contains(t, c.Refused("", "node", "purge", node.Name), "berth node fence")
	c.Berth("node", "fence", node.Name)
	v.moves(outOfService)
	v.untilPhase(node, model.Stale)
	c.Berth("volume", "detach", "db", node.Name)
	v.untilPhase(node, "")
	c.Berth("node", "purge", node.Name)
	rig.Until(c.Agent, "/v1/nodes", func(nodes []api.NodeListStub) bool {
		return !slices.ContainsFunc(nodes, func(n api.NodeListStub) bool { return n.Name == node.Name })
	})
	v.stays()
	v.ends()
	require.NoError(t, p.Verify())
	for _, other := range c.Others(node) {
		other.NothingMounted()
	}
}

// With four nodes, two may be silent without being most.
func TestADiskIsNotPulledFromAHealthyWriter(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 4, Grace: grace})
	p := c.Plugin(strict.Settings{Fences: true}, model.FencingDetach)
	upgraded, crashed := c.Nodes[0], c.Nodes[1]
	v, control := embark(c, p, "db", upgraded), embark(c, p, "control", crashed)

	t.Log("an agent stops cleanly, and one that crashes later loses its volume")
	upgraded.Stop()
	crashed.Kill()
	control.moves(timedOut)
	v.unmoved(control.node())
	v.stays()
	c.StartAgents(upgraded, crashed)
	control.cleansUp(crashed)
	control.ends()
	v.stays()

	t.Log("most nodes fall silent")
	silent := c.Nodes[:3]
	for _, node := range silent {
		node.Partition()
	}
	c.UntilNodes(api.NodeStatusDown, silent...)
	require.Contains(t, c.Blocked("db", problem.Unfenced).Message, "more than half")
	v.unmoved(c.Nodes[3])
	v.stays()

	t.Log("all but the writer's node return")
	silent[1].Heal()
	silent[2].Heal()
	v.moves(timedOut)
	silent[0].Heal()
	v.cleansUp(silent[0])
	v.ends()
	p.Clean()
}

// This is the limit of fencing = "detach", and shows that the other tests would notice a second writer.
func TestADetachThatDoesNotFenceLeavesTwoWriters(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 2, Grace: grace})
	v := embark(c, c.Plugin(strict.Settings{}, model.FencingDetach), "db", c.Nodes[0])
	v.node().Partition()
	v.scribe.Writes(c.Moved(v.alloc()))
	v.scribe.Writes(v.alloc())
	_, err := v.scribe.Check()
	require.ErrorContains(t, err, "two writers overlapped")
}
