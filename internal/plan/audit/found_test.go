package audit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/audit"
)

func TestALateAttachToANodesOldMachineIsReported(t *testing.T) {
	h := model.Handle{Plugin: "p", External: "disk"}
	for _, phase := range []model.AttachPhase{model.Attached, model.Stale} {
		current := &model.Attachment{Handle: h, Node: "a", CSINode: "new", Phase: phase}
		state := model.NewState(
			current, &model.Doubt{Attachment: model.Attachment{Handle: h, Node: "a", CSINode: "old"}},
			&model.Volume{Spec: model.VolumeSpec{Plugin: "p"}, Storage: &model.Storage{External: "disk"}},
		)
		draft := model.NewDraft(state)
		audit.Compare(draft, audit.Listing{Plugin: "p", Before: state, Published: map[model.ExternalID][]string{"disk": {"old"}}}, nil)
		require.Equal(t, []string{"old"}, draft.Strangers(h).CSINodes, phase)
		require.Same(t, current, draft.Attachment(h, "a"), phase)
	}
}

func TestALateAttachToAPurgedNodeIsUndoneByForce(t *testing.T) {
	h := model.Handle{Plugin: "p", External: "disk"}
	purged := model.NewState(&model.Doubt{Attachment: model.Attachment{Handle: h, Node: "a", CSINode: "a", Forced: true, Evidence: model.ByDetach}})
	for forced, state := range map[bool]model.State{true: purged, false: purged.With(&model.Node{ID: "a"})} {
		draft := model.NewDraft(state)
		listing := audit.Listing{Plugin: "p", Before: state, Published: map[model.ExternalID][]string{"disk": {"a"}}}
		audit.Compare(draft, listing, func() string { return "again" })
		require.Equal(t, forced, draft.Attachment(h, "a").Forced)
	}
}
