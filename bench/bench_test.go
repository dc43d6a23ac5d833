//go:build bench

// Package bench measures the real binary against Berth's aims. It prints figures and
// judges none: run it with `make bench` on an idle machine.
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

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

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

// memory sums the proportional set size, in KiB, of the sandbox's processes that run the binary.
func memory(t *testing.T, binary string) (kib int) {
	processes, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	for _, process := range processes {
		if exe, _ := os.Readlink(process + "/exe"); filepath.Base(exe) != binary {
			continue
		}
		rollup, err := os.ReadFile(process + "/smaps_rollup")
		require.NoError(t, err)
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		size, err := strconv.Atoi(strings.Fields(rest)[0])
		require.NoError(t, err)
		kib += size
	}
	return kib
}

// reportMemory runs more and more copies of the job, and prints what each one adds to
// all of Berth's processes together, the agent included.
func reportMemory(t *testing.T, a *rig.Agent, what string, job rig.Job) {
	const tasks = 40
	before := memory(t, "berth")
	for i := range tasks {
		job.ID, job.Volume = fmt.Sprint("held", i), fmt.Sprint("held", i)
		a.Create(rig.Volume{ID: job.Volume})
		submit(t, a, job)
	}
	fmt.Printf("FIGURE %-52s %.1f MiB  (aim: 5 MiB)\n", what, float64(memory(t, "berth")-before)/1024/tasks)
}
