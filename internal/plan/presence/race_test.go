package presence_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/presence"
)

// ledger commits drafts as the store does: only if what they rest on is unchanged.
type ledger struct{ model.State }

func (l *ledger) draft(decide func(*model.Draft)) *model.Draft {
	draft := model.NewDraft(l.State)
	decide(draft)
	return draft
}

func (l *ledger) commit(draft *model.Draft) bool {
	changes := draft.Changes()
	for _, change := range changes {
		if r := l.At(change.Path); r == nil && change.Expect != 0 || r != nil && r.Rev().ModifyIndex != change.Expect {
			return false
		}
	}
	l.Index++
	for _, change := range changes {
		switch {
		case !change.Write:
		case change.Record == nil:
			l.State = l.Without(change.Path)
		default:
			change.Record.Rev().ModifyIndex = l.Index
			l.State = l.With(change.Record)
		}
	}
	return true
}

func (l *ledger) put(r model.Record) { l.commit(l.draft(func(d *model.Draft) { d.Put(r) })) }

// admit calls pause before and after it makes each draft.
func (l *ledger) admit(t *testing.T, a presence.Arrival, pause func()) {
	t.Helper()
	for more := true; more; {
		pause()
		draft, node := model.NewDraft(l.State), *a.Node
		a.Node = &node
		again, why := presence.Admit(draft, a)
		require.Nil(t, why)
		pause()
		more = !l.commit(draft) || again
	}
}

func on(machine string, start uint64) *model.Node {
	return &model.Node{ID: "a", Home: model.Home{Machine: machine, Boot: machine, Start: start}, Plugins: []model.PluginInstance{
		{ID: "p", Type: model.MonolithPlugin, Info: model.PluginInfo{Attaches: true, CSINode: machine}},
	}}
}

// aboutToAttach returns a node on the machine "old", and the draft that attaches a volume to it.
func aboutToAttach(t *testing.T) (*ledger, *model.Draft) {
	t.Helper()
	l, key := &ledger{model.NewState()}, model.VolumeKey{ID: "v"}
	l.admit(t, presence.Arrival{Node: on("old", 1)}, func() {})
	l.put(&model.Volume{Key: key, Spec: model.VolumeSpec{Plugin: "p"}, Storage: &model.Storage{External: handle.External, NeedsAttach: true}})
	l.put(&model.Alloc{ID: "db", Node: "a", Claims: []model.Claim{{Volume: key, Handle: handle}}})
	return l, l.draft(func(d *model.Draft) { new(attach.Planner).Plan(d, func() string { return "first" }) })
}

func TestNoAttachmentSlipsPastAMove(t *testing.T) {
	for _, fenced := range []bool{true, false} {
		var landed int
		for moment := range 8 {
			l, grant := aboutToAttach(t)
			left := moment
			pause := func() {
				if left--; left == -1 && l.commit(grant) {
					landed++
				}
			}
			if pause(); fenced {
				require.True(t, l.commit(l.draft(func(d *model.Draft) { presence.Fence(d, d.Node("a"), time.Time{}) })))
			}
			l.admit(t, presence.Arrival{Node: on("new", 2), InProcess: !fenced}, pause)
			pause()
			require.Equal(t, "new", l.Node("a").Home.Machine)
			require.Nil(t, l.Absence("a"))
			if at := l.Attachment(handle, "a"); at != nil {
				require.True(t, at.Unwanted(), "attached to %s, with fenced=%t at moment %d", at.CSINode, fenced, moment)
			}
		}
		require.Positive(t, landed, "one that comes in time is stored")
	}
}

func TestAnAttachmentDoesNotConflictWithItsNodesReportsOrOtherAttachments(t *testing.T) {
	l, grant := aboutToAttach(t)
	l.put(on("old", 1))
	for _, change := range grant.Changes() {
		if change.Write {
			require.Contains(t, change.Path, string(handle.External), "it writes only what is the storage's own")
		}
	}
	require.True(t, l.commit(grant))
}

func TestANodeIsNotForgottenWhileItsMountsAreAdopted(t *testing.T) {
	for _, returns := range []bool{false, true} {
		l := &ledger{model.NewState()}
		l.admit(t, presence.Arrival{Node: on("old", 1)}, func() {})
		l.put(&model.Absence{Node: "a", Down: true, Purge: true})
		forget := l.draft(func(d *model.Draft) { presence.Plan(d, presence.NewContact(period, time.Time{}), time.Time{}) })
		require.Nil(t, forget.Node("a"))
		if returns {
			arrival := presence.Arrival{Node: on("old", 2)}
			for i := range 1000 {
				arrival.Mounted = append(arrival.Mounted, model.Mounted{Handle: model.Handle{Plugin: "p", External: model.ExternalID(strconv.Itoa(i))}})
			}
			require.True(t, l.commit(l.draft(func(d *model.Draft) { _, _ = presence.Admit(d, arrival) })))
			require.NotEmpty(t, slices.Collect(l.NodeAttachments("a")))
		}
		require.Equal(t, !returns, l.commit(forget))
	}
}
