package model_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestTheLastOfTheRoomIsAlwaysNews(t *testing.T) {
	sample := func(used, second int64) *model.Sample {
		return &model.Sample{Bytes: model.Amount{Total: 1000, Used: used, Available: 1000 - used}, At: time.Unix(second, 0)}
	}
	require.False(t, sample(999, 2).Outdates(sample(995, 1)))
	require.True(t, sample(1000, 2).Outdates(sample(995, 1)))
	require.True(t, sample(995, 2).Outdates(sample(1000, 1)))
}
