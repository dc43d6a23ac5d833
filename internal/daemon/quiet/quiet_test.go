package quiet_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/daemon/quiet"
	"github.com/berth-project/berth/test/capped"
)

func TestARepeatedWarningIsCountedAndLeftOut(t *testing.T) {
	capped.Run(t, func() {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			log := quiet.Repeats(slog.New(slog.NewTextHandler(&out, nil)))
			for _, times := range []int{1000, 1} {
				for i := range times {
					log.With("client", i).Warn("refused")
					log.Info("placed")
				}
				log.Warn("another")
				time.Sleep(time.Minute)
			}
			for text, want := range map[string]int{
				"refused": 301, "placed": 1001, "another": 2,
				`client=299 limit="more than 300 of these in 1m0s are left out"`: 1, "client=0 left_out=700": 1,
			} {
				assert.Equal(t, want, strings.Count(out.String(), text), text)
			}
		})
	})
}

func TestOnlyWarningsPastTheLimitAreLeftOut(t *testing.T) {
	capped.Run(t, func() {
		synctest.Test(t, func(t *testing.T) {
			for times, want := range map[int]int{299: 299, 300: 300, 301: 300, 200_000: 300} {
				var out strings.Builder
				log := quiet.Repeats(slog.New(slog.NewTextHandler(&out, nil)))
				for range times {
					log.Warn("refused")
				}
				assert.Equal(t, want, strings.Count(out.String(), "refused"), times)
				assert.Equal(t, times >= 300, strings.Contains(out.String(), "are left out"), times)
			}
		})
	})
}
