package driver_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestALoudTaskIsSlowedAndLosesNothing(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		const burst, rate, written = 32 << 20, 32 << 20, 80 << 20
		r.task.Logs = model.LogPolicy{MaxFiles: 1, FileBytes: 2 * written}
		r.script("head -c 83886080 /dev/zero")
		began := time.Now()
		require.True(r, r.wait(r.start()).Success())
		require.Eventually(r, func() bool {
			log, err := os.Stat(filepath.Join(string(r.task.LogDir), "main.stdout.0"))
			return err == nil && log.Size() == written
		}, time.Minute, 10*time.Millisecond)
		require.GreaterOrEqual(r, time.Since(began), time.Second*(written-burst)/rate, "load can only make it longer")
	})
}
