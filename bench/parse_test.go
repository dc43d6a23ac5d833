//go:build bench

package bench

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/nomadcompat"
)

// longJob repeats the group of the PostgreSQL example until that many lines are not blank.
func longJob(t *testing.T, lines int) string {
	example, err := os.ReadFile("../examples/postgres/postgres.nomad.hcl")
	require.NoError(t, err)
	text, group, found := strings.Cut(strings.ReplaceAll(string(example), "\n\n", "\n"), `  group "db"`)
	require.True(t, found)
	for i := 0; strings.Count(text, "\n") < lines; i++ {
		text += fmt.Sprintf(`  group "db%d"%s`, i, strings.TrimSuffix(group, "}\n"))
	}
	return text + "}\n"
}

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestParseAndValidate(t *testing.T) {
	source := longJob(t, 2000)
	var elapsed, used []time.Duration
	for range rounds {
		began, before := time.Now(), processorTime(t)
		file, err := jobspec.Parse(jobspec.Input{Name: "long.hcl", Source: []byte(source)})
		require.NoError(t, err)
		_, findings := nomadcompat.ToJob(file.Job)
		elapsed, used = append(elapsed, time.Since(began)), append(used, processorTime(t)-before)
		require.Empty(t, findings)
	}
	report(fmt.Sprintf("parse and validate a job of %d lines", strings.Count(source, "\n")), elapsed, "(aim: 50 ms)")
	report("  in processor time, on all cores", used, "")
}
