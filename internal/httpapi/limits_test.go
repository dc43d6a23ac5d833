package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/capped"
)

// takeIn does with a body all that a submission does before it writes, and returns what the decoding says.
func takeIn(text string) error {
	r := httptest.NewRequest(http.MethodPut, "/v1/jobs", strings.NewReader(text))
	r.Body = http.MaxBytesReader(nil, r.Body, maxBody)
	body, _, err := decode[jobRequest](r)
	if err == nil && body.Job != nil {
		nomadcompat.ToJob(&body.Job.Job)
	}
	return err
}

func withTasks(n int) string {
	return `{"Job":{"TaskGroups":[{"Tasks":[{}` + strings.Repeat(",{}", n-1) + "]}]}}"
}

func TestBodiesAreLimited(t *testing.T) {
	capped.Run(t, func() {
		for refusal, c := range map[string]struct {
			most, far int
			body      func(n int) string
		}{
			"larger than 4 MiB":      {4 << 20, 64 << 20, func(n int) string { return "{}" + strings.Repeat(" ", n-2) }},
			"limit of 1000 levels":   {999, 2_000_000, func(n int) string { return `{"a":` + strings.Repeat("[", n) + strings.Repeat("]", n) + "}" }},
			"limit of 50000 objects": {49_997, 1_300_000, withTasks},
			"limit of 500000 values": {499_998, 1_300_000, func(n int) string { return `{"Job":{"Datacenters":[""` + strings.Repeat(`,""`, n-1) + "]}}" }},
		} {
			assert.NoError(t, takeIn(c.body(c.most)), refusal)
			assert.ErrorContains(t, takeIn(c.body(c.most+1)), refusal)
			assert.ErrorContains(t, takeIn(c.body(c.far)), refusal)
		}
		assert.NoError(t, takeIn(`{"a":"\\\"`+strings.Repeat("{[,", 600_000)+`"}`), "what is in a string does not count")
	})
}

func TestFiltersAreLimited(t *testing.T) {
	capped.Run(t, func() {
		const tooLong, tooHard = "longer than the limit of 16 KiB", "the limit of 2000000 steps"
		within := func(n int) string { return strings.Repeat("(", n) + "a == 1" + strings.Repeat(")", n) }
		padded := func(n int) string { return "a == 1" + strings.Repeat(" ", n-6) }
		for _, expression := range []string{within(3), padded(16 << 10), strings.Repeat("not ", 4000) + "a == 1"} {
			_, err := newFilter(expression)
			assert.NoError(t, err)
		}
		for expression, refusal := range map[string]string{padded(16<<10 + 1): tooLong, within(40): tooHard, strings.Repeat("(", 16<<10): tooHard} {
			_, err := newFilter(expression)
			assert.ErrorContains(t, err, refusal)
		}
	})
}

func TestTakingInABodyGrowsLinearly(t *testing.T) {
	capped.Run(t, func() {
		capped.Linear(t, 100, func(n int) func() {
			body := withTasks(n)
			return func() { require.NoError(t, takeIn(body)) }
		})
	})
}

func TestTheWaitOfABlockingQueryIsLimited(t *testing.T) {
	capped.Run(t, func() {
		synctest.Test(t, func(t *testing.T) {
			const most = 5 * time.Minute
			for asked, want := range map[string]time.Duration{"4m59s": most - time.Second, "5m": most, "5m1s": most, "100000h": most, "": most} {
				began := time.Now()
				_, ctx, cancel, err := blocking(httptest.NewRequest(http.MethodGet, "/v1/jobs?index=7&wait="+asked, nil))
				require.NoError(t, err)
				<-ctx.Done()
				cancel()
				assert.Equal(t, want, time.Since(began), asked)
			}
		})
	})
}
