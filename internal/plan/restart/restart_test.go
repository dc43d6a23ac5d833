package restart_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/restart"
)

func TestDecide(t *testing.T) {
	now := time.Unix(1000, 0)
	fail := model.RestartPolicy{Attempts: 2, Interval: time.Minute, Delay: 5 * time.Second, Fail: true}
	wait := model.RestartPolicy{Attempts: 2, Interval: time.Minute, Delay: 5 * time.Second}
	spent := model.RestartWindow{Start: now.Add(-20 * time.Second), Count: 2}
	stale := model.RestartWindow{Start: now.Add(-time.Hour), Count: 2}
	crash := &model.Exit{Code: 1}
	for name, c := range map[string]struct {
		in              restart.Input
		restart, failed bool
		delay           time.Duration
	}{
		"a batch task is done":          {in: restart.Input{Policy: fail, Batch: true, Exit: &model.Exit{}}},
		"a service is meant to run":     {in: restart.Input{Policy: fail, Exit: &model.Exit{}}, restart: true, delay: 5 * time.Second},
		"a failed start counts":         {in: restart.Input{Policy: fail, Window: spent, Batch: true}, failed: true},
		"spent attempts fail":           {in: restart.Input{Policy: fail, Window: spent, Exit: crash}, failed: true},
		"or wait out the interval":      {in: restart.Input{Policy: wait, Window: spent, Exit: crash}, restart: true, delay: 40 * time.Second},
		"a new interval starts afresh":  {in: restart.Input{Policy: fail, Window: stale, Exit: crash}, restart: true, delay: 5 * time.Second},
		"a reboot is nobody's failure":  {in: restart.Input{Policy: fail, Window: spent, Batch: true, Exit: &model.Exit{Lost: true}}, restart: true},
		"a proven plugin is never lost": {in: restart.Input{Policy: fail, Window: spent, Essential: true, Exit: crash}, restart: true, delay: 5 * time.Second},
	} {
		c.in.Now = now
		got := restart.Decide(c.in)
		assert.Equal(t, []bool{c.restart, c.failed}, []bool{got.Restart, got.Failed}, name)
		assert.Equal(t, c.delay, got.Delay, name)
	}
}
