package e2e

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func TestADrainStopsUsersFirstAndPluginsLast(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	a.Printed(a.Run(writer), "x\n")
	hold := p.Fault(strict.Fault{RPC: strict.Detach, Times: 1, Hold: true})

	said := a.Refused("", "node", "drain", "-enable", "-force", "-timeout", "1s", "alpha")
	require.Contains(t, said, `plugin "strict" stays`)
	p.Reached(hold)
	require.Contains(t, a.Refused("", "node", "eligibility", "-enable", "-self"), "being drained")
	require.Contains(t, a.Blocked("db", problem.NoNode).Message, "being drained")
	a.Kill()
	a.Start()
	require.Equal(t, "running", a.Allocs("monolith")[0].ClientStatus)

	require.NoError(t, hold.Clear())
	require.Contains(t, a.Berth("node", "drain", "-enable", "-self"), "is drained")
	require.True(t, a.Allocs("monolith")[0].Settled)
	p.Clean()
	require.Equal(t, api.NodeSchedulingIneligible, rig.Get[[]api.NodeListStub](a, "/v1/nodes")[0].SchedulingEligibility)

	a.Berth("node", "eligibility", "-enable", "alpha")
	a.Printed(a.Running("db"), "x\nx\n")
}

func TestADrainWaitsForABatchJobAndCanBeCalledOff(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.NewPlugin(strict.Settings{})
	plugin := p.Job(model.Exec, strict.Monolith)
	plugin.Type = "service"
	before := a.Run(plugin)
	a.Create(rig.Volume{ID: "v"})
	a.Run(rig.Job{ID: "report", Type: "batch", Volume: "v"})

	a.Berth("node", "drain", "-enable", "-detach", "-self")
	a.Waiting(plugin.ID, problem.PluginNeeded)
	a.Berth("node", "drain", "-disable", "-self")
	a.Create(rig.Volume{ID: "w"})
	a.Run(rig.Job{ID: "late", Volume: "w"})
	require.Equal(t, before.ID, a.Running(plugin.ID).ID)
	require.Len(t, a.Allocs("report"), 1)
	require.Empty(t, p.Made(strict.Unpublish))
}

func TestANodeKeepsToItsPluginsLimit(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{MaxVolumes: 1})
	for _, id := range []string{"u", "v", "w"} {
		a.Create(rig.Volume{ID: id})
	}
	a.Run(rig.Job{ID: "first", Volume: "u"})
	a.Run(rig.Job{ID: "first", Volume: "v"})
	a.Submit(rig.Job{ID: "second", Volume: "w"})
	a.Blocked("second", problem.NodeFull)

	hold := p.Fault(strict.Fault{RPC: strict.Detach, Times: 1, Hold: true})
	a.Berth("job", "stop", "-detach", "first")
	p.Reached(hold)
	a.Waiting("second", problem.NodeFull)
	require.NoError(t, hold.Clear())
	a.Running("second")
	require.Len(t, p.Made(strict.Attach), 3, "the plugin never had to refuse one")
}
