package explain_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
)

func TestANodeThatARestoreWaitsForNeedsAttention(t *testing.T) {
	s := with(model.NewState(), &model.Node{ID: "reported"}, &model.Node{ID: "fenced"}, &model.Node{ID: "awaited"})
	require.Empty(t, slices.Collect(explain.Troubles(s)))

	s = s.With(&model.Recovery{Reported: []model.NodeID{"reported"}, Fenced: []model.NodeID{"fenced"}})
	troubles := slices.Collect(explain.Troubles(s))
	require.Len(t, troubles, 1)
	require.Equal(t, "awaited", troubles[0].ID)
	require.Equal(t, problem.Recovering, troubles[0].Problem.Code)
}
