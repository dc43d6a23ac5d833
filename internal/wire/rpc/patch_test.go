package rpc

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/test/seeded"
)

func TestPatchesAddUpToEachAssignment(t *testing.T) {
	var allocs []wire.AssignedAlloc
	var attachments []wire.AssignedAttachment
	for i := range 5 {
		allocs = append(allocs, wire.AssignedAlloc{Alloc: &model.Alloc{ID: model.AllocID(fmt.Sprint(i / 2)), Stop: i%2 == 1}})
		attachments = append(attachments, wire.AssignedAttachment{Attachment: &model.Attachment{ID: model.AttachmentID(fmt.Sprint(i))}})
	}
	seeded.Check(t, func(t *rapid.T) {
		var sent, received wire.Assignment
		for index := range int64(4) {
			next := wire.Assignment{Index: index}
			next.Allocs = append(next.Allocs, rapid.SliceOfN(rapid.SampledFrom(allocs), 0, 4).Draw(t, "allocs")...)
			next.Attachments = append(next.Attachments, rapid.SliceOfN(rapid.SampledFrom(attachments), 0, 4).Draw(t, "attachments")...)
			short, p := shorten(sent, next)
			for _, a := range short.Allocs {
				require.NotContains(t, sent.Allocs, a)
			}
			message, err := json.Marshal(order{Assignment: &short, Patch: p})
			require.NoError(t, err)
			var o order
			require.NoError(t, json.Unmarshal(message, &o))
			received, err = o.Patch.complete(received, *o.Assignment)
			require.NoError(t, err)
			require.Equal(t, next, received)
			sent = next
		}
	})
}

func TestAPatchThatDoesNotFitIsRefused(t *testing.T) {
	one := wire.Assignment{Allocs: make([]wire.AssignedAlloc, 1)}
	for _, sources := range [][]int{nil, {fresh, fresh}, {fresh, 1}, {fresh, -2}} {
		_, err := (&patch{Allocs: sources}).complete(one, one)
		requireCode(t, problem.Internal, err)
	}
	both, err := (&patch{Allocs: []int{fresh, 0}}).complete(one, one)
	require.NoError(t, err)
	require.Len(t, both.Allocs, 2)
}
