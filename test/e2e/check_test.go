package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

const wholeCheck = "probe create attach stage publish verify write read unpublish unstage detach delete"

// untilNoCheck returns once the servers have no job and no volume of a check.
func untilNoCheck(a *rig.Agent) {
	a.T.Helper()
	for _, listing := range []string{"/v1/jobs", "/v1/volumes"} {
		rig.Until(a, listing+"?prefix=berth-check", func(left []nomadcompat.VolumeStubView) bool { return len(left) == 0 })
	}
}

func TestACheckStopsAtAFailureAndCleansUp(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(secretive)
	check := func() rig.Result { return a.Command(secretSpec, "plugin", "check", "strict", "-") }
	result := check()
	t.Log(result.Output)
	require.Zero(t, result.Code)
	require.Equal(t, wholeCheck, passedSteps(result.Output))
	require.Contains(t, result.Output, "with quirks: probe-without-ready")
	requireEachFaultFailsTheCheck(t, p, check, func() {
		require.Empty(t, storedIDs(t, p))
		p.Clean()
	})
	untilNoCheck(a)
	require.NotContains(t, a.Log(), checkSecret)
}

func TestACheckTouchesNoOtherVolumeAndOutlivesItsCaller(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Clones: true})
	a.Create(rig.Volume{ID: "precious"})
	precious, before := []string{strict.VolumeID("precious")}, len(p.Made())
	spec := rig.Volume{ID: "precious", More: "name = \"precious\"\nexternal_id = \"" + precious[0] + "\"\nclone_id = \"precious\"\nprotect = true"}
	output := a.Pipe(spec.String(), "plugin", "check", "strict", "-")
	for _, field := range []string{"external_id", "clone_id", "protect"} {
		require.Equal(t, 1, strings.Count(output, field+" has no effect on a check"), output)
	}
	for _, call := range p.Made()[before:] {
		require.NotContains(t, fmt.Sprint(call.Request), "precious")
	}

	for _, c := range []struct {
		rpc strict.RPC
		end func(checking)
	}{
		{strict.Publish, func(c checking) { c.interrupt(t) }},
		{strict.Create, func(c checking) { require.NoError(t, c.Process.Kill()) }},
		{strict.Stage, func(c checking) { require.NoError(t, c.Process.Kill()) }},
		{strict.Publish, func(checking) { a.Kill(); a.Start() }},
	} {
		hold := p.Fault(strict.Fault{RPC: c.rpc, Times: 1, When: strict.After, Hold: true})
		running := startCheck(t, "plugin", "check", "strict")
		p.Reached(hold)
		c.end(running)
		require.NoError(t, hold.Clear())
		result := running.result()
		require.NotZero(t, result.Code, result.Output)
		if strings.Contains(result.Output, "Cleaning up") {
			require.Equal(t, precious, storedIDs(t, p), "an interrupted check stays for the clean-up")
		}
		untilNoCheck(a)
		require.Equal(t, precious, storedIDs(t, p))
		p.Clean()
	}

	requireFilesAreSpared(t, p, "plugin", "check", "strict")
	untilNoCheck(a)
	require.Len(t, storedIDs(t, p), 2)
	requireUnseenIsSpared(t, p, "plugin", "check", "strict")
	untilNoCheck(a)
	require.Contains(t, a.Refused("", "plugin", "check", "stri"), `a whole ID, such as "strict"`)
}

// The plugin passes its probes all along, although it does not reach its back end.
func TestCase4ACheckFindsABackEndOutOfReach(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asBeeGFS.start(t)
	spec := rig.Volume{ID: "data[1]", More: asBeeGFS.spec + `capacity_min = "1MB"`}.String()
	outage := p.Fault(strict.DeadBackEnd())
	result := a.Command(spec, "plugin", "check", "strict", "-")
	requireFailedAt(t, result, model.StepCreate, "the storage back end does not answer", "the create may have had an effect")
	require.Equal(t, "probe", passedSteps(result.Output))

	require.NoError(t, outage.Clear())
	untilNoCheck(a)
	require.Contains(t, a.Pipe(spec, "plugin", "check", "strict", "-"), "The plugin passed, with quirks: capacity-zero")
	require.Empty(t, storedIDs(t, p))
	p.Clean()
}

func TestACheckVisitsEachNode(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 2})
	p := c.Plugin(strict.Settings{Topology: true}, "")
	require.Equal(t, wholeCheck+" "+wholeCheck, passedSteps(c.Berth("plugin", "check", "strict")))
	require.Equal(t, wholeCheck, passedSteps(c.Berth("plugin", "check", "-node", "n2", "strict")))
	c.Berth("node", "eligibility", "-disable", "n2")
	require.Contains(t, c.Berth("plugin", "check", "strict"), "the node is ineligible")
	require.Contains(t, c.Refused("", "plugin", "check", "-node", "n2", "strict"), "no eligible node")
	var nodes []string
	for _, call := range p.Made(strict.Publish) {
		nodes = append(nodes, call.Process.NodeID)
	}
	require.Equal(t, []string{"csi-n1", "csi-n2", "csi-n2", "csi-n1"}, nodes)
	require.Empty(t, storedIDs(t, p))
	p.Clean()
}
