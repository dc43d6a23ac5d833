package check_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/check"
)

func TestTheManualListsEveryQuirk(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/checking.md")
	require.NoError(t, err)
	require.NotEmpty(t, check.Consequences)
	for quirk := range check.Consequences {
		require.Contains(t, string(manual), "| `"+string(quirk)+"` |")
	}
}

func TestACapacityIsJudgedByTheSpecsBounds(t *testing.T) {
	for bytes, want := range map[int64]model.Quirk{0: check.CapacityZero, 9: check.CapacityOutOfRange, 10: "", 20: "", 21: check.CapacityOutOfRange} {
		events := check.Created(model.VolumeSpec{MinBytes: 10, MaxBytes: 20}, &model.Storage{Bytes: bytes})
		require.Equal(t, want, events[len(events)-1].Quirk, bytes)
	}
}
