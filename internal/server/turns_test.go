package server

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestTurnsExcludeEachOtherAndLeaveNothingBehind(t *testing.T) {
	all := turns{queues: map[model.NodeID]*turnQueue{}}
	other := all.turn("b")
	var inside atomic.Int32
	var writers sync.WaitGroup
	for range 100 {
		writers.Go(func() {
			defer all.turn("a")()
			assert.EqualValues(t, 1, inside.Add(1))
			runtime.Gosched()
			inside.Add(-1)
		})
	}
	writers.Wait()
	require.Len(t, all.queues, 1)
	other()
	require.Empty(t, all.queues)
}
