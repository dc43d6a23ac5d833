package audit_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/audit"
)

func TestListingsComeSoonAfterADoubtAndThenFurtherApart(t *testing.T) {
	began := time.Unix(1000, 0)
	s := model.NewState(&model.Doubt{Attachment: model.Attachment{Handle: model.Handle{Plugin: "p"}}, Since: began})
	var listings []int
	for second, last := 0, 0; second < 200; second++ {
		if time.Duration(second-last)*time.Second >= audit.Pause(s, "p", began.Add(time.Duration(second)*time.Second)) {
			listings, last = append(listings, second), second
		}
	}
	require.Equal(t, []int{2, 4, 8, 16, 32, 64, 124, 184}, listings)
	require.Equal(t, time.Minute, audit.Pause(s, "other", began))
}
