package capped

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Children waits until that many children of this process have the name, and have capped their own processor time so.
func Children(t *testing.T, count int, name string, processor time.Duration) (pids []int) {
	t.Helper()
	require.Eventually(t, func() bool {
		pids = nil
		dirs, _ := filepath.Glob("/proc/[0-9]*")
		for _, dir := range dirs {
			// A process that has ended meanwhile matches nothing.
			if line, _ := os.ReadFile(dir + "/cmdline"); string(line) != name+"\x00" {
				continue
			}
			status, _ := os.ReadFile(dir + "/status")
			pid, _ := strconv.Atoi(filepath.Base(dir))
			var limit unix.Rlimit
			if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) &&
				unix.Prlimit(pid, unix.RLIMIT_CPU, nil, &limit) == nil && limit.Max == uint64(processor.Seconds()) {
				pids = append(pids, pid)
			}
		}
		return len(pids) == count
	}, time.Minute, 20*time.Millisecond, "%d of %s with a cap of %s", count, name, processor)
	return pids
}

// Hasten lowers the processes' cap on processor time to a second, so that a test need not sit it out.
func Hasten(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_CPU, &unix.Rlimit{Cur: 1, Max: 1}, nil))
	}
}
