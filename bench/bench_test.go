//go:build bench

// Package bench measures the real binary against Berth's aims. It prints figures and
// fails on none: run it with `make bench` on an idle machine.
package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/test/rig"
)

// rounds is how often each time is taken.
const rounds = 30

func TestMain(m *testing.M) {
	if os.Getenv(readerVar) == "" {
		os.Exit(rig.Main(m))
	}
	if err := read(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func report(what string, times []time.Duration, aim string) {
	sorted := slices.Sorted(slices.Values(times))
	fmt.Printf("FIGURE %-52s median %4d ms, 90th percentile %4d ms  %s\n",
		what, median(times).Milliseconds(), sorted[len(sorted)*9/10].Milliseconds(), aim)
}

// submit times a job from its HTTP call until the API shows its new allocation running.
func submit(t *testing.T, a *rig.Agent, job rig.Job) time.Duration {
	file, err := jobspec.Parse(jobspec.Input{Name: "job", Source: []byte(job.String())})
	require.NoError(t, err)
	began := time.Now()
	reply, _, err := a.API.Jobs().Register(file.Job, nil)
	require.NoError(t, err)
	a.UntilLatest(job.ID, func(alloc rig.Alloc) bool {
		return alloc.EvalID == reply.EvalID && alloc.ClientStatus == api.AllocClientStatusRunning
	})
	return time.Since(began)
}

// memory sums the proportional set size, in MiB, of the agent and of every other process
// in the sandbox that runs its binary.
func memory(t *testing.T, agent int) (mib float64) {
	binary, err := os.Stat(fmt.Sprintf("/proc/%d/exe", agent))
	require.NoError(t, err)
	processes, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	for _, process := range processes {
		if exe, err := os.Stat(process + "/exe"); err == nil && os.SameFile(exe, binary) {
			mib += mapped(t, process, "Pss")
		}
	}
	return mib
}

// mapped is one of the sums over a process's mappings, in MiB.
func mapped(t *testing.T, process, sum string) float64 {
	rollup, err := os.ReadFile(process + "/smaps_rollup")
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(rollup), "\n"+sum+":")
	kib, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(t, err)
	return float64(kib) / 1024
}
