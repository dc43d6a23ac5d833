package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func TestLocalVolumesLiveOnTheirOwnNodes(t *testing.T) {
	if !enter(t, append([]string{"mkfs.ext4"}, rig.ClusterTools...)...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{})
	c.Berth("job", "run", "-var", "berth="+rig.Binary("berth"), "../../internal/daemon/local.nomad.hcl")
	c.UntilHealthy("local")
	images := func(node *rig.Machine) []string {
		found, err := filepath.Glob(filepath.Join(node.DataDir, "client/csi/local/data/volumes/*"))
		require.NoError(t, err)
		return found
	}
	for _, n := range rig.Get[[]api.NodeListStub](c.Agent, "/v1/nodes") {
		c.Create(rig.Volume{ID: n.Name, Plugin: "local", More: fmt.Sprintf(
			`topology_request { required { topology { segments { "local.csi.berth/node" = %q } } } }`, n.ID)})
	}

	// Each volume is used and deleted through another server, so that followers take part.
	for i, node := range c.Nodes {
		server := c.Servers[i]
		require.Len(t, images(node), 1)
		job := rig.Job{ID: node.Name, Volume: node.Name, InJob: rig.RatherOn(c.Others(node)[0]), Script: "echo ${node.unique.name} >>/data/f; cat /data/f"}
		require.Equal(t, node.Name+"\n", server.Output(job))
		job.ID += "-again"
		require.Equal(t, strings.Repeat(node.Name+"\n", 2), server.Output(job))
		server.Berth("volume", "delete", node.Name)
		require.Empty(t, images(node))
		node.NothingMounted()
	}

	c.Create(rig.Volume{ID: "anywhere", Plugin: "local"})
	home := c.NodeOf(c.Run(rig.Job{ID: "anywhere", Volume: "anywhere"}))
	require.Len(t, images(home), 1)
	c.Berth("job", "stop", "anywhere")
	c.Berth("volume", "delete", "anywhere")
	for _, node := range c.Nodes {
		require.Empty(t, images(node))
	}
}

func TestNodesWithOneCSINodeIDGetNoAttachment(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1})
	p := c.NewPlugin(strict.Settings{})
	right := p.Job(model.Exec, strict.Monolith)
	wrong := right
	wrong.Script = strings.Replace(right.Script, "${node.unique.name}", "`echo ${node.unique.name} | tr 2 1`", 1)
	c.Submit(wrong)
	c.UntilHealthy("strict")
	c.Create(rig.Volume{ID: "v"})
	c.Create(rig.Volume{ID: "w"})

	c.Submit(rig.Job{ID: "twin", Volume: "v", InJob: rig.OnlyOn(c.Nodes[1])})
	require.Contains(t, c.Blocked("twin", problem.DuplicateNodeID).Message, `"csi-n1"`)
	require.Contains(t, c.Berth("plugin", "status", "strict"), "the same ID")
	c.Run(rig.Job{ID: "single", Volume: "w", InJob: rig.OnlyOn(c.Nodes[2])})
	require.Len(t, p.Made(strict.Attach), 1)

	c.Submit(right)
	c.Running("twin")
	c.Berth("job", "stop", "twin")
	c.Berth("job", "stop", "single")
	p.Clean()
}
