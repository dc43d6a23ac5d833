package provision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
)

func TestACheckDoesNotAdoptStorageThatAnotherVolumeNames(t *testing.T) {
	for _, shared := range []bool{false, true} {
		draft := creating(t)
		trial := *draft.Volume(key)
		trial.Spec.Trial = true
		draft.Put(&trial)
		if shared {
			draft.Put(&model.Volume{Key: model.VolumeKey{ID: "other"}, Spec: spec(), Storage: &model.Storage{External: "disk"}})
		}
		provision.Succeed(draft, owed(t, draft), made, time.Time{})
		require.Equal(t, !shared, draft.Volume(key).Exists())
		if shared {
			require.Contains(t, draft.Volume(key).Failure.Problem.Message, "another volume names it")
		}
	}
}
