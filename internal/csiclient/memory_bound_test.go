package csiclient

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestVolumesThatCameAndWentAreForgottenAtLast(t *testing.T) {
	m := memory{told: map[model.Traced]confidences{}}
	call := func(id string, flags ...string) []string {
		about := model.Traced{Volume: model.VolumeKey{ID: id}, Handle: model.Handle{External: model.ExternalID(id)}}
		return m.recall(subject{volumes: []model.Traced{about}, flags: flags}).flags
	}
	call("gone", "key=old")
	call("in use", "key=kept")
	for round := range 3 {
		for i := range mostVolumes - 1 {
			call(strconv.Itoa(round*mostVolumes+i), "noatime")
		}
		require.Contains(t, call("in use"), "key=kept")
	}
	require.Empty(t, call("gone"))
	require.LessOrEqual(t, len(m.told)+len(m.older), 4*mostVolumes+1)
}
