package server

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/store"
)

func TestAPurgeThatARecoveryHoldsUpSaysSo(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	st, err := store.OpenEmbedded(t.Context(), store.Embedded{Dir: t.TempDir()}, log)
	require.NoError(t, err)
	defer st.Close()
	_, err = st.Update(t.Context(), func(draft *model.Draft) error {
		draft.Put(&model.Node{ID: "n", Name: "old"})
		draft.Put(&model.Node{ID: "o", Name: "slow"})
		draft.Put(&model.Absence{Node: "n", Down: true, Fenced: true, Purge: true})
		draft.Put(&model.Recovery{Fenced: []model.NodeID{"n"}})
		return nil
	})
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err = New(st, Config{Log: log}).awaitPurge(ctx, "n")
	require.True(t, problem.Is(err, problem.Recovering), "%v", err)
	require.ErrorContains(t, err, "node old is not forgotten yet: the state was restored, and nothing changes until these nodes have reported: slow")
}
