// Package capped tests limits by measures that do not depend on the machine's load.
package capped

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/apart"
)

// The caps on one test, with all its subtests.
const (
	memory        = 1 << 30
	processorTime = time.Minute
)

const marker = "BERTH_TEST_CAPPED"

// Run runs the body of a top-level test in a process whose memory and processor time the kernel caps.
func Run(t *testing.T, body func()) {
	t.Helper()
	if testing.Short() {
		t.Skip("reaching a limit takes seconds")
	}
	if os.Getenv(marker) == t.Name() {
		require.NoError(t, apart.Confine(memory, processorTime))
		body()
		return
	}
	t.Parallel()
	child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"="+t.Name(), "GOMAXPROCS=2")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%.8000s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	t.Logf("%s of processor time\n%s", child.ProcessState.UserTime()+child.ProcessState.SystemTime(), output)
}

// Linear demands that work of ten times the usual size allocates about ten times as much.
// Only the function that prepare returns is measured. No other test may run meanwhile.
func Linear(t *testing.T, usual int, prepare func(size int) (work func())) {
	t.Helper()
	const mostGrowth = 15
	measure := func(size int) (bytes, objects uint64) {
		work := prepare(size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		work()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc, after.Mallocs - before.Mallocs
	}
	measure(usual) // Fills the caches.
	bytes, objects := measure(usual)
	moreBytes, moreObjects := measure(10 * usual)
	require.Greater(t, moreBytes, 2*bytes, "the size must matter")
	require.Less(t, moreBytes, mostGrowth*bytes, "bytes allocated")
	require.Less(t, moreObjects, mostGrowth*objects, "allocations")
}
