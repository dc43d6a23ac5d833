package model_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestAFinalPhaseIsNeverTakenBack(t *testing.T) {
	reported := &model.AllocStatus{Phase: model.Pending}
	require.Equal(t, model.Failed, reported.Following(&model.AllocStatus{Phase: model.Failed}).Phase)
	require.Equal(t, model.Pending, reported.Following(&model.AllocStatus{Phase: model.Running}).Phase)
}
