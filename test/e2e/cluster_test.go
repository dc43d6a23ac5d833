package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// grace is the silence after which a node is down. A loaded machine must not reach it by itself.
const grace = 5 * time.Second

const (
	cleanedUp    = csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED
	timedOut     = csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT
	outOfService = csi.ControllerUnpublishVolumeRequest_NODE_OUT_OF_SERVICE
)

// voyage follows one writer and its volume from node to node.
type voyage struct {
	*rig.Cluster
	plugin *rig.Plugin
	scribe *rig.Scribe
	// allocs are all that have written, the current one last.
	allocs []rig.Alloc
}

func embark(c *rig.Cluster, p *rig.Plugin, id string, from *rig.Machine) *voyage {
	c.T.Helper()
	v := &voyage{Cluster: c, plugin: p, scribe: p.Scribe(rig.Volume{ID: id})}
	v.scribe.Job.InJob = rig.RatherOn(from)
	v.allocs = []rig.Alloc{c.Run(v.scribe.Job)}
	require.Equal(c.T, from.Name, v.alloc().NodeName)
	v.stays()
	return v
}

func (v *voyage) alloc() rig.Alloc   { return v.allocs[len(v.allocs)-1] }
func (v *voyage) node() *rig.Machine { return v.NodeOf(v.alloc()) }

// stays requires that the current writer writes on, and has never been restarted or overlapped.
func (v *voyage) stays() {
	v.T.Helper()
	v.scribe.Writes(v.alloc())
	v.scribe.Intact(v.allocs...)
}

// moves returns once another node's writer has taken over, and the storage was detached for that reason.
func (v *voyage) moves(reasons ...csi.ControllerUnpublishVolumeRequest_Reason) {
	v.T.Helper()
	old := v.alloc()
	v.allocs = append(v.allocs, v.Moved(old))
	require.NotEqual(v.T, old.NodeName, v.alloc().NodeName)
	v.stays()
	detaches := v.plugin.About(v.scribe, strict.Detach)
	require.NotEmpty(v.T, detaches)
	last := detaches[len(detaches)-1].Request.(*csi.ControllerUnpublishVolumeRequest)
	require.Equal(v.T, "csi-"+old.NodeName, last.GetNodeId())
	require.Contains(v.T, reasons, last.GetReason())
}

// untilPhase waits for the phase of the volume's attachment on the node. The empty one is none at all.
func (v *voyage) untilPhase(node *rig.Machine, want model.AttachPhase) {
	v.T.Helper()
	rig.Until(v.Agent, "/v1/volume/csi/"+v.scribe.Job.Volume, func(volume nomadcompat.VolumeView) bool {
		i := slices.IndexFunc(volume.Attachments, func(at nomadcompat.AttachmentView) bool { return at.NodeName == node.Name })
		return i < 0 && want == "" || i >= 0 && volume.Attachments[i].Phase == want
	})
}

// untilStatus waits for the allocation's client status.
func (v *voyage) untilStatus(alloc rig.Alloc, want string) {
	v.T.Helper()
	rig.Until(v.Agent, "/v1/allocation/"+alloc.ID, func(now nomadcompat.AllocView) bool { return now.ClientStatus == want })
}

// cleansUp returns once a node that has lost the volume is back, and has nothing left of it.
func (v *voyage) cleansUp(node *rig.Machine) {
	v.T.Helper()
	v.UntilNodes(api.NodeStatusReady, node)
	v.untilPhase(node, "")
	node.NothingMounted()
	for _, old := range v.allocs[:len(v.allocs)-1] {
		require.False(v.T, v.scribe.Alive(old))
	}
	v.UntilHealthy("strict")
	v.stays()
}

// ends stops the writer and deletes its volume.
func (v *voyage) ends() {
	v.T.Helper()
	v.Berth("job", "stop", v.scribe.Job.ID)
	v.Settled(v.scribe.Job.ID)
	_, err := v.scribe.Check()
	require.NoError(v.T, err)
	v.Berth("volume", "delete", v.scribe.Job.Volume)
}

func TestAClusterKeepsEveryRecordThroughEveryFailure(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Grace: grace})
	p := c.Plugin(strict.Settings{Fences: true}, model.FencingDetach)
	v, clerk := embark(c, p, "db", c.Nodes[0]), c.StartClerk()
	for _, step := range []struct {
		name string
		run  func(*voyage)
	}{
		{"the leader loses power", loseLeader},
		{"the leader is cut off", partitionLeader},
		{"a node loses power", loseNode},
		{"only a node's agent dies", loseAgent},
		{"a node is cut off", partitionNode},
		{"a node is drained", drainNode},
		{"no server answers", loseServers},
		{"everything loses power", loseEverything},
	} {
		clerk.Writes()
		t.Log(time.Now().Format(time.StampMilli), step.name)
		step.run(v)
	}
	clerk.Check()
	v.ends()
	c.Berth("job", "stop", "monolith")
	c.Settled("monolith")
	p.Clean()
	left, err := p.Processes()
	require.NoError(t, err)
	require.Empty(t, left)
}

// everyNodeWorks requires that the leader places and the nodes obey, and that a volume's calls reach a controller.
func (v *voyage) everyNodeWorks(id string) {
	v.T.Helper()
	v.Create(rig.Volume{ID: id})
	var want string
	for _, node := range v.Nodes {
		want += node.Name + "\n"
		require.Equal(v.T, want, v.Output(rig.Job{ID: id + node.Name, Volume: id, InJob: rig.OnlyOn(node), Script: "echo " + node.Name + " >>/data/f; cat /data/f"}))
	}
	v.Berth("volume", "delete", id)
}

func loseLeader(v *voyage) {
	leader := v.Leader()
	leader.PowerOff()
	v.Leader()
	v.everyNodeWorks("after-loss")
	v.stays()
	leader.Boot()
}

func partitionLeader(v *voyage) {
	leader := v.Leader()
	leader.Partition()
	v.Leader()
	v.everyNodeWorks("after-partition")
	leader.Heal()
	v.stays()
}

func loseNode(v *voyage) {
	old, node := v.alloc(), v.node()
	node.PowerOff()
	v.moves(timedOut)
	v.untilStatus(old, api.AllocClientStatusLost)
	v.untilPhase(node, model.Stale)
	require.Len(v.T, v.Allocs("monolith"), len(v.Nodes), "a system job stays")
	node.Boot()
	v.cleansUp(node)
}

func loseAgent(v *voyage) {
	old, node := v.alloc(), v.node()
	node.Kill()
	v.moves(timedOut)
	require.Contains(v.T, v.scribe.CutOff(old), "input/output error")
	require.True(v.T, v.scribe.Alive(old))
	node.Start()
	v.cleansUp(node)
}

func partitionNode(v *voyage) {
	old, node := v.alloc(), v.node()
	node.Partition()
	v.moves(timedOut)
	require.Contains(v.T, v.scribe.CutOff(old), "input/output error")
	require.True(v.T, v.scribe.Alive(old))

	hold := v.plugin.Fault(strict.Fault{RPC: strict.Unstage, Times: 1, Hold: true})
	node.Heal()
	require.Equal(v.T, "csi-"+node.Name, v.plugin.Reached(hold).Process.NodeID)
	require.False(v.T, v.scribe.Alive(old))
	v.Submit(rig.Job{ID: "new", InJob: rig.OnlyOn(node)})
	require.Contains(v.T, v.Blocked("new", problem.NoNode).Message, "cleaning up")
	require.Empty(v.T, v.Allocs("new"))
	require.NoError(v.T, hold.Clear())
	v.Running("new")
	v.cleansUp(node)
	v.Berth("job", "stop", "new")
}

func drainNode(v *voyage) {
	node := v.node()
	require.Contains(v.T, v.Berth("node", "drain", "-enable", node.Name), "is drained")
	v.moves(cleanedUp)
	v.Berth("node", "eligibility", "-enable", node.Name)
	v.cleansUp(node)
}

func loseServers(v *voyage) {
	for _, server := range v.Servers {
		server.Kill()
	}
	for began := time.Now(); time.Since(began) < 2*grace; {
		v.stays()
	}
	v.StartAgents(v.Servers...)
	v.everyNodeWorks("after-outage")
	v.stays()
}

// loseEverything lets the writer start again where it was, or elsewhere if its node is slow to return.
func loseEverything(v *voyage) {
	for _, m := range v.Machines() {
		m.PowerOff()
	}
	before, err := v.scribe.Check()
	require.NoError(v.T, err)
	v.Boot(v.Machines()...)
	rig.Eventually(v.T, "a new writer writes", func() bool {
		writers, err := v.scribe.Check()
		require.NoError(v.T, err)
		return len(writers) > len(before)
	})
	v.UntilHealthy("strict")
	v.everyNodeWorks("after-blackout")
	v.scribe.Writes(v.Running(v.scribe.Job.ID))
}
