package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
)

// tick is how often a test looks for something that gives no event.
const tick = 10 * time.Millisecond

func exitCodes(alloc rig.Alloc) (codes []int) {
	for _, event := range alloc.TaskStates["main"].Events {
		if event.Type == api.TaskTerminated {
			codes = append(codes, event.ExitCode)
		}
	}
	return codes
}

func TestTasksAndExitCodesOutliveTheAgent(t *testing.T) {
	for _, driver := range []model.DriverName{model.Exec, model.RawExec} {
		t.Run(string(driver), func(t *testing.T) {
			if !enter(t) {
				return
			}
			a := rig.Start(t)
			steady := a.Run(rig.Job{ID: "steady", Driver: driver})
			batch := a.Run(rig.Job{ID: "batch", Type: "batch", Driver: driver, InGroup: rig.NoRetries,
				Script: "cd $NOMAD_TASK_DIR; mkfifo f; echo before; cat f; exit 7"})
			a.Printed(batch, "before\n")

			a.Kill()
			require.NoError(t, os.WriteFile(filepath.Join(a.DataDir, "client/alloc", batch.ID, "main/local/f"), []byte("meanwhile\n"), 0))
			a.Start()

			ended := a.Settled("batch")[0]
			require.Equal(t, "failed", ended.ClientStatus)
			require.Equal(t, []int{7}, exitCodes(ended))
			require.Equal(t, "before\nmeanwhile\n", a.Berth("alloc", "logs", batch.ID))
			a.Stop()
			a.Start()
			require.Equal(t, steady.TaskStates["main"].StartedAt, a.Running("steady").TaskStates["main"].StartedAt)
			require.Equal(t, []int{7}, exitCodes(a.Allocs("batch")[0]))
			a.Berth("job", "stop", "steady")
			require.Equal(t, []int{130}, exitCodes(a.Allocs("steady")[0]))
		})
	}
}

func TestRestartThenReschedule(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Submit(rig.Job{ID: "flaky", Script: "exit 3", InGroup: `
restart {
  attempts = 2
  delay    = "10ms"
  mode     = "fail"
}
reschedule {
  attempts       = 1
  interval       = "1h"
  delay          = "1s"
  delay_function = "constant"
  unlimited      = false
}`})
	a.Blocked("flaky", problem.RescheduleDelay)
	allocs := a.UntilAllocs("flaky", func(allocs []rig.Alloc) bool { return len(allocs) == 2 && allocs[1].Settled })
	for _, alloc := range allocs {
		require.Equal(t, "failed", alloc.ClientStatus)
		require.EqualValues(t, 2, alloc.TaskStates["main"].Restarts)
	}
	require.Equal(t, allocs[1].ID, allocs[0].NextAllocation)
}

func TestAFailedTaskEndsItsGroup(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	said := a.Refused(rig.Job{ID: "pair", InGroup: rig.NoRetries + `
task "broken" {
  driver = "exec"
  config {
    command = "/no/such/program"
  }
}`}.String(), "job", "run", "-")
	require.Contains(t, said, "/no/such/program")
	alloc := a.Settled("pair")[0]
	require.True(t, alloc.TaskStates["broken"].Failed)
	require.False(t, alloc.TaskStates["main"].Failed)
}

func TestCountChangesLeaveRunningTasksAlone(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	running := func() (ids []string) {
		for _, alloc := range a.Allocs("web") {
			if alloc.DesiredStatus == "run" {
				ids = append(ids, alloc.ID)
			}
		}
		return ids
	}
	first := a.Run(rig.Job{ID: "web"})
	a.Run(rig.Job{ID: "web", Count: 3})
	require.Len(t, running(), 3)
	a.Run(rig.Job{ID: "web"})
	a.Run(rig.Job{ID: "web"})
	require.Equal(t, []string{first.ID}, running())

	a.Run(rig.Job{ID: "web", Script: "exec sleep 1000"})
	require.False(t, slices.Contains(running(), first.ID))
}

func TestABatchJobRunsAgainWhenSubmittedAgain(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	job := rig.Job{ID: "once", InTask: "env {\nWHERE = \"${node.unique.name}:${NOMAD_META_tier}\"\n}", InJob: "meta {\ntier = \"gold\"\n}",
		Script: "echo $WHERE $NOMAD_ALLOC_NAME $NOMAD_TASK_DIR ${attr.kernel.name}"}
	for range 2 {
		require.Equal(t, "alpha:gold once.main[0] /local linux\n", a.Output(job))
	}
	require.Len(t, a.Allocs("once"), 2)
}

func TestJobRunSaysWhatItWaitsFor(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	for words, job := range map[string]rig.Job{
		`datacenter "dc1"`:              {InJob: `datacenters = ["mars"]`},
		"${attr.kernel.name} = windows": {InJob: "constraint {\nattribute = \"${attr.kernel.name}\"\nvalue = \"windows\"\n}"},
		"memory is exhausted":           {InTask: "resources {\nmemory = 99999999\n}"},
		"cpu is exhausted":              {InTask: "resources {\ncpu = 99999999\n}"},
		"no such volume":                {Volume: "absent"},
	} {
		job.ID = "stuck"
		result := rig.Command(t, job.String(), "job", "run", "-")
		require.Equal(t, 2, result.Code, result.Output)
		require.Contains(t, result.Output, words)
	}
	require.Empty(t, a.Allocs("stuck"))
	a.Run(rig.Job{ID: "stuck"})
}
