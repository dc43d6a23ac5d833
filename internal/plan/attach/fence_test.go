package attach_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
)

// strand leaves the writer "old" on the down node a, and its replacement on b.
func (w *world) strand(absence model.Absence) {
	w.place("old", "a", model.SingleNodeWriter, false)
	absence.Node, absence.Down = "a", true
	w.Put(&absence)
	lost := *w.Alloc("old")
	lost.Stop, lost.Lost = true, true
	w.Put(&lost)
	w.place("new", "b", model.SingleNodeWriter, false)
}

func (w *world) plugin(change func(*model.PluginInstance)) {
	n := *w.Node("b")
	n.Plugins = []model.PluginInstance{n.Plugins[0]}
	change(&n.Plugins[0])
	w.Put(&n)
}

func TestADownNodesVolumeMovesOnlyOnEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		absence  model.Absence
		plugin   string
		fencing  model.Fencing
		lease    bool
		evidence model.Evidence
		says     string
	}{
		"silence":          {absence: model.Absence{LeaseOver: true}, says: `fencing = "detach"`},
		"a fencing plugin": {fencing: model.FencingDetach, evidence: model.ByDetach},
		"a listed plugin":  {plugin: "ebs.csi.aws.com", evidence: model.ByDetach},
		"listed, but off":  {plugin: "ebs.csi.aws.com", fencing: model.FencingNone, says: "berth node fence a"},
		"most are silent":  {absence: model.Absence{Spared: true}, fencing: model.FencingDetach, says: "more than half"},
		"an operator":      {absence: model.Absence{Fenced: true}, evidence: model.ByOperator},
		"a running lease":  {lease: true, says: "until its lease runs out"},
		"a lease run out":  {absence: model.Absence{LeaseOver: true}, lease: true, evidence: model.ByLease},
	} {
		w := newWorld()
		w.plugin(func(p *model.PluginInstance) { p.Info.Name, p.Fencing = c.plugin, c.fencing })
		v := *w.Volume(key)
		v.Spec.Lease = c.lease
		w.Put(&v)
		w.strand(c.absence)
		require.Equal(t, c.evidence, w.Guard(handle).Handover.Evidence, name)
		if c.evidence == "" {
			require.Equal(t, []string{"attach csi-a"}, w.calls, name)
			require.Contains(t, attach.Waits(w.State, w.Alloc("new"))[0].Error(), c.says, name)
			require.Equal(t, problem.Unfenced, attach.Abandon(w.Draft, &v, "a").Code, name)
			continue
		}
		require.Equal(t, []string{"attach csi-a", "detach csi-a", "attach csi-b"}, w.calls, name)
		require.Equal(t, []model.AllocID{"new"}, w.users(), name)
		require.True(t, w.Settled(w.Alloc("old")), name)
		require.Equal(t, model.Stale, w.Attachment(handle, "a").Phase, name)
	}
}

func TestANewBootIsEvidenceButARestartIsNot(t *testing.T) {
	w := newWorld()
	w.strand(model.Absence{})
	back := *w.Node("a")
	back.Home.Start++
	w.Put(&back)
	w.Delete(w.Absence("a"))
	w.settle()
	require.Equal(t, []model.AllocID{"old"}, w.users())

	rebooted := back
	rebooted.Home.Boot = "another"
	w.Put(&rebooted)
	w.settle()
	require.Equal(t, []model.AllocID{"new"}, w.users())
	require.Equal(t, model.ByReboot, w.Guard(handle).Handover.Evidence)
}

func TestAFencedNodeGetsTheVolumeBackOnlyOnceItHasCleanedUp(t *testing.T) {
	w := newWorld()
	w.strand(model.Absence{Fenced: true})
	w.stop("new")
	w.release("new")
	attach.Hear(w.Draft, "b", model.AttachmentReport{Handle: handle, ID: w.Attachment(handle, "b").ID, Released: true})
	w.Delete(w.Absence("a"))
	w.place("again", "a", model.SingleNodeWriter, false)
	require.Empty(t, w.users(), "an attach would give the stale writer its disk back")

	attach.Hear(w.Draft, "a", model.AttachmentReport{Handle: handle, ID: w.Attachment(handle, "a").ID, Released: true})
	w.settle()
	require.Equal(t, []model.AllocID{"again"}, w.users())
}

func TestNodesThatShareAnIDGetNoAttachment(t *testing.T) {
	w := newWorld()
	w.plugin(func(p *model.PluginInstance) { p.Info.CSINode = "csi-a" })
	w.place("db", "a", model.SingleNodeWriter, false)
	require.Empty(t, w.calls)
	require.Equal(t, problem.DuplicateNodeID, attach.Waits(w.State, w.Alloc("db"))[0].Code)

	w.Put(&model.Absence{Node: "b", Down: true, Fenced: true})
	w.settle()
	require.Equal(t, []string{"attach csi-a"}, w.calls)
}

func TestNothingIsAttachedToADownNode(t *testing.T) {
	w := newWorld()
	w.Put(&model.Attachment{Handle: handle, Node: "a", Phase: model.Attaching})
	for down, want := range map[bool]int{false: 1, true: 0} {
		calls, _ := attach.Calls(w.With(&model.Absence{Node: "a", Down: down}), model.NewCalls(), time.Time{})
		require.Len(t, calls, want)
	}
}
