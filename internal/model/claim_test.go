package model_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func TestOnlyMultiWritersShareWriting(t *testing.T) {
	var all []model.Claim
	for _, access := range model.AccessModes {
		for _, readOnly := range []bool{true, access.ReaderOnly()} {
			all = append(all, model.Claim{ReadOnly: readOnly, Capability: model.Capability{Use: model.Use{Access: access}}})
		}
	}
	for _, a := range all {
		for _, b := range all {
			x, y := a.Capability.Access, b.Capability.Access
			share := !x.SingleNode() && !y.SingleNode() && (a.ReadOnly || b.ReadOnly || x == model.MultiNodeMultiWriter && y == model.MultiNodeMultiWriter)
			assert.Equal(t, !share, a.Excludes(b), "%+v and %+v", a, b)
		}
	}
}

func TestAttemptsBackOffUntilTheRequestChanges(t *testing.T) {
	now := time.Unix(0, 0)
	var attempt model.Attempt
	var waits []time.Duration
	for range 100 {
		attempt = attempt.Fail("request", problem.New(problem.PluginFailed, ""), now)
		_, retry := attempt.Due("request", now)
		waits = append(waits, retry.Sub(now))
	}
	assert.Equal(t, []time.Duration{100 * time.Millisecond, 200 * time.Millisecond}, waits[:2])
	assert.Equal(t, 30*time.Second, waits[99])

	refused := attempt.Fail("request", problem.New(problem.PluginRefused, ""), now)
	due, retry := refused.Due("request", now.Add(time.Hour))
	assert.False(t, due)
	assert.Zero(t, retry)
	due, _ = refused.Due("another", now)
	assert.True(t, due)
}
