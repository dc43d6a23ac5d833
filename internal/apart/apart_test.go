package apart_test

import (
	"bytes"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/apart"
)

// fill returns how many MiB it filled. Asked for none, it never ends.
var fill = apart.Work[int, int]{Name: "fill", Memory: 256 << 20, Time: time.Second}

func init() {
	fill.Serve(func(mib int) int {
		for mib == 0 {
			runtime.Gosched()
		}
		return len(bytes.Repeat([]byte{1}, mib<<20)) >> 20
	})
}

func TestWorkEndsAtEitherLimit(t *testing.T) {
	filled, err := fill.Do(t.Context(), 32)
	require.NoError(t, err)
	require.Equal(t, 32, filled)
	for _, mib := range []int{300, 0} {
		_, err = fill.Do(t.Context(), mib)
		require.ErrorIs(t, err, apart.ErrExceeded)
	}
}
