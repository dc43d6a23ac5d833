package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

var growsOnNode = strict.Settings{Expand: strict.ExpandOnline, NodeExpand: strict.NodeMustExpand}

func TestKillDuringANodeExpansion(t *testing.T) {
	eachCrashWith(t, growsOnNode, []strict.RPC{strict.NodeExpand}, func(t *testing.T, c crash) {
		c.Create(sized(1, ""))
		c.Run(writer)
		start, wait := c.background(sized(2, "").String(), "volume", "create", "-")
		c.during(start, nil)
		wait()
		requireGrown(c.Agent, c.plugin, 2)
		require.Zero(t, c.Running("db").TaskStates["main"].Restarts)
		c.Berth("job", "stop", "db")
		c.plugin.Clean()
	})
}

func TestARefusedNodeExpansionHoldsUpNobody(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	settings := growsOnNode
	settings.NoStage = true
	p := a.Plugin(settings)
	a.Create(sized(1, ""))
	a.Create(sized(2, ""))
	fault := p.Fault(strict.Fault{RPC: strict.NodeExpand, Code: codes.FailedPrecondition, Message: "not today"})
	a.Submit(writer)
	a.Printed(a.Running("db"), "x\n")
	_, why := a.Waiting("db", problem.PluginRefused)
	require.Contains(t, why.PluginSaid, "not today")
	a.Berth("job", "stop", "db")
	require.Len(t, p.Made(strict.NodeExpand), 1)

	require.NoError(t, fault.Clear())
	a.Run(writer)
	require.Zero(t, onlyVolume(t, p).Unclaimed, "it grows before the task starts")
	requireGrown(a, p, 2)
}
