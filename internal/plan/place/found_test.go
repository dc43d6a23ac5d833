package place

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestAStopThatARestoreForgotLeavesNoSlotEmpty(t *testing.T) {
	for kind, live := range map[model.JobType]int{model.Service: 1, model.System: 1, model.Batch: 0} {
		w := newWorld(t, "a")
		w.submit("job", kind, group(1, 10))
		w.State = w.State.With(&model.AllocStatus{ID: w.live("job")[0].ID, Phase: model.Complete, Released: true})
		w.plan()
		require.Len(t, w.live("job"), live, kind)
	}
}
