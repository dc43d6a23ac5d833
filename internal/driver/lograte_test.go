package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// startCapped starts a script that is paused, and caps the memory and processor time of what copies its output.
func (r *rig) startCapped(script string) driver.Process {
	process := r.startPaused("pause; " + script)
	copiers := r.running("berth-")
	require.NotEmpty(r, copiers)
	for _, pid := range copiers {
		for resource, most := range map[int]uint64{unix.RLIMIT_DATA: 64 << 20, unix.RLIMIT_CPU: 20} {
			require.NoError(r, unix.Prlimit(pid, resource, &unix.Rlimit{Cur: most, Max: most}, nil))
		}
	}
	return process
}

func TestALoudTaskIsSlowedAndLosesNothing(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		const burst, rate, written = 32 << 20, 32 << 20, 80 << 20
		r.task.Logs = model.LogPolicy{MaxFiles: 1, FileBytes: 2 * written}
		process := r.startCapped("head -c 83886080 /dev/zero >&2")
		began := time.Now()
		r.resume()
		require.True(r, r.wait(process).Success())
		require.Eventually(r, func() bool {
			log, err := os.Stat(filepath.Join(string(r.task.LogDir), "main.stderr.0"))
			return err == nil && log.Size() == written
		}, time.Minute, 10*time.Millisecond)
		require.GreaterOrEqual(r, time.Since(began), time.Second*(written-burst)/rate, "load can only make it longer")
	})
}

// A clock would measure the load, so this looks at whether the supervisor sleeps.
func TestOnlyOutputPastTheBurstIsSlowed(t *testing.T) {
	under(t, model.RawExec, func(r *rig) {
		const below = 32<<20 - 1024
		r.task.Logs = model.LogPolicy{MaxFiles: 1, FileBytes: 32 << 20}
		process := r.startCapped(fmt.Sprintf("head -c %d /dev/zero >&2; read -r _ < local/more; cat /dev/zero >&2", below))
		require.NoError(r, unix.Mkfifo(r.local("more"), 0o644))
		call := fmt.Sprintf("/proc/%d/syscall", r.supervisor())
		sleeps := func() bool { return strings.HasPrefix(r.read(call), fmt.Sprint(unix.SYS_CLOCK_NANOSLEEP, " ")) }

		r.resume()
		for copied := int64(0); copied < below; time.Sleep(time.Millisecond) {
			require.False(r, sleeps(), "after %d bytes", copied)
			require.NoError(r, r.ctx.Err())
			log, err := os.Stat(filepath.Join(string(r.task.LogDir), "main.stderr.0"))
			require.NoError(r, err)
			copied = log.Size()
		}
		r.write(r.local("more"), "\n")
		require.Eventually(r, sleeps, patience, time.Millisecond)
		require.NoError(r, process.Destroy(r.ctx))
	})
}
