package store

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestAMemoIsWorkedOutAgainOnlyWhenWhatItReadHasChanged(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	times := 0
	nodes := NewMemo(s, func(state model.State) int { times++; return len(slices.Collect(state.Nodes())) })
	require.Zero(t, nodes.Latest())
	put(t, s, &model.Job{Key: key})
	require.Zero(t, nodes.Latest())
	require.Equal(t, 1, times)

	put(t, s, &model.Node{ID: "n"})
	require.Equal(t, 1, nodes.Latest())
	require.Equal(t, 2, times)
}

func TestAFollowerSeesAWriteThatCameWhileItWasReading(t *testing.T) {
	for _, others := range []int{0, 3, rememberedWrites + 1} {
		s := open(t, t.TempDir())
		_, err := s.Follow(patient(t), func(state model.State) bool {
			if state.Job(key) != nil {
				return true
			}
			put(t, s, &model.Job{Key: key})
			// The largest number pushes that write out of the history.
			for some := range slices.Chunk(make([]model.Record, others), 50) {
				for i := range some {
					some[i] = &model.Node{ID: model.NodeID(fmt.Sprint(i))}
				}
				put(t, s, some...)
			}
			return false
		})
		s.Close()
		require.NoError(t, err, "with %d other writes", others)
	}
}

func TestABacklogHasEachChangedRecordOnce(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	put(t, s, &model.Node{ID: "before"})
	backlog := s.Backlog(t.Context())
	put(t, s, &model.Node{ID: "n"})
	put(t, s, &model.Node{ID: "n", Name: "renamed"}, &model.Job{Key: key})
	// Reading everything anew, as after a compaction, changes nothing.
	require.NoError(t, s.load(t.Context()))
	state, touch, _ := backlog.Take()
	require.Equal(t, []model.Record{state.Node("n"), state.Job(key)}, touch.Records)
	_, touch, _ = backlog.Take()
	require.Empty(t, touch.Records)
}
