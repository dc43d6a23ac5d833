package attach_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
)

func TestAReaderOnAnotherNodeHoldsUpNoGrowth(t *testing.T) {
	h := model.Handle{Plugin: "p", External: "disk"}
	for readOnly, owed := range map[bool]int64{true: 0, false: 10} {
		draft := model.NewDraft(model.NewState(&model.Guard{Handle: h, Grow: model.Extension{Bytes: 10}}))
		for node, grown := range map[model.NodeID]int64{"a": 10, "b": 0} {
			a := &model.Alloc{ID: model.AllocID(node), Node: node, Claims: []model.Claim{{Handle: h, ReadOnly: readOnly && grown == 0}}}
			draft.Put(a)
			draft.Put(&model.Attachment{Handle: h, Node: node, Phase: model.Attached, Users: []model.AllocID{a.ID}, Grown: grown})
		}
		new(attach.Planner).Plan(draft, nil)
		require.Equal(t, owed, draft.Guard(h).Grow.Bytes)
	}
}
