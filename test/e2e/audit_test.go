package e2e

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

func TestTheAuditUndoesOurLateAttachAndLeavesAStrangers(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{List: true, ListPage: 1})
	for _, id := range []string{"ours", "theirs"} {
		a.Create(rig.Volume{ID: id})
	}
	theirs := a.Volume("theirs").ExternalID
	require.NoError(t, p.AttachTo(t.Context(), theirs, "csi-alpha"))

	unanswered := p.Fault(strict.Fault{RPC: strict.Attach, Code: codes.DeadlineExceeded})
	a.Submit(rig.Job{ID: "db", Volume: "ours"})
	late := p.Reached(unanswered)
	a.Berth("job", "stop", "db")
	require.Len(t, p.Made(strict.Detach), 1)
	require.NoError(t, p.Land(t.Context(), late))

	rig.Until(a, "/v1/volume/csi/ours", func(v nomadcompat.VolumeView) bool { return len(p.Made(strict.Detach)) > 1 && len(v.Attachments) == 0 })
	require.Empty(t, a.Volume("ours").Waits)
	warned := rig.Until(a, "/v1/volume/csi/theirs", func(v nomadcompat.VolumeView) bool { return len(v.Waits) > 0 })
	require.Equal(t, problem.Stranger, warned.Waits[0].Code)
	require.Contains(t, a.Berth("volume", "status", "theirs"), "csi-alpha")
	require.False(t, slices.ContainsFunc(p.Made(strict.Detach), func(c strict.Call) bool { return c.VolumeID == theirs }))

	require.NoError(t, p.DetachFrom(t.Context(), theirs, "csi-alpha"))
	rig.Until(a, "/v1/volume/csi/theirs", func(v nomadcompat.VolumeView) bool { return len(v.Waits) == 0 })
	p.Clean()
}

func TestARestoreWaitsForTheNodeThatAVolumeHasMovedTo(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 2, Grace: 4 * time.Second})
	p := c.Plugin(strict.Settings{NoAttach: true}, model.FencingNone)
	moving, staying := p.Scribe(rig.Volume{ID: "moving"}), p.Scribe(rig.Volume{ID: "staying"})
	first := c.Run(moving.Job)
	from, to := c.NodeOf(first), c.Others(c.NodeOf(first))[0]
	staying.Job.InJob = "constraint {\nattribute = \"${node.unique.name}\"\nvalue = \"" + to.Name + "\"\n}"
	untouched := c.Run(staying.Job)
	moving.Writes(first)
	snapshot := filepath.Join(sandbox.Dir(t), "state.snap")
	c.Berth("operator", "snapshot", "save", snapshot)

	c.Berth("node", "drain", "-enable", "-ignore-system", from.Name)
	second := c.Moved(first)
	to.Partition()
	calls := len(p.Made())
	c.Berth("operator", "snapshot", "restore", snapshot)
	c.UntilNodes(api.NodeStatusDown, to)
	_, wait := c.Waiting("moving", problem.Recovering)
	require.Contains(t, wait.Message, "reported: "+to.Name)
	require.Regexp(t, `(?s)node +`+to.Name+` [^\n]* recovering .*berth node status ID`, c.Refused("", "why"))
	require.Contains(t, c.Refused("", "volume", "delete", "moving"), "restored")
	moving.Writes(second)
	require.Len(t, p.Made(), calls)

	to.Heal()
	third := c.Moved(first)
	moving.Writes(third)
	moving.Intact(first, second, third)
	staying.Writes(untouched)
	staying.Intact(untouched)
	c.Berth("job", "stop", "moving")
	c.Berth("job", "stop", "staying")
	p.Clean()
}
