package place

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestOnlyAStickyReplacementStaysOnABusierNode(t *testing.T) {
	for sticky, want := range map[bool]model.NodeID{true: "a", false: "b"} {
		w := newWorld(t, "a", "b")
		onA := group(1, 500)
		onA.Constraints = []model.Constraint{{Left: "${node.unique.name}", Operator: model.OpEqual, Right: "a"}}
		w.submit("load", model.Service, onA)
		onA.Tasks = group(1, 10).Tasks
		w.submit("app", model.Service, onA)
		next := group(1, 20)
		next.Sticky = sticky
		w.submit("app", model.Service, next)
		require.Equal(t, want, w.live("app")[0].Node)
	}
}
