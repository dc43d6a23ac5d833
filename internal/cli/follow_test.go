package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func TestWaitIsPrintedOnceItLastsAndEndsAtTheTimeout(t *testing.T) {
	var out strings.Builder
	f, began := newFollower(printer{out: &out}, time.Minute), time.Now()
	waits := []wait{newWait("a", *problem.New(problem.PluginFailed, "stage failed")), notYet("b", "not started")}

	wake, _ := f.observe(waits, began)
	require.Empty(t, out.String())
	f.observe(waits, wake)
	f.observe(nil, wake)
	wake, expired := f.observe(waits, wake.Add(time.Second))
	require.False(t, expired)
	require.Equal(t, began.Add(time.Minute), wake)
	require.Equal(t, 1, strings.Count(out.String(), "Waiting"))
	require.Contains(t, out.String(), waits[0].problem.WayOut)

	_, expired = f.observe(waits, wake)
	require.True(t, expired)
	require.Contains(t, out.String(), "not started")
}

// newRollout is version 1 of a job, whose one allocation is in the given state.
func newRollout(status string) *rollout {
	job := api.NewServiceJob("web", "web", "global", 50).AddTaskGroup(api.NewTaskGroup("main", 1).AddTask(api.NewTask("work", "exec")))
	job.Version, job.Stop = new(uint64(1)), new(false)
	return &rollout{
		submitted: nomadcompat.SubmittedView{JobVersion: 1},
		job:       &nomadcompat.JobView{Job: *job, Evaluated: true},
		allocs: []*nomadcompat.AllocStubView{
			{AllocationListStub: api.AllocationListStub{ID: "new", TaskGroup: "main", JobVersion: 1, DesiredStatus: "run", ClientStatus: status}},
			{AllocationListStub: api.AllocationListStub{ID: "old", TaskGroup: "main", DesiredStatus: "stop", ClientStatus: "failed"}},
		},
	}
}

func TestRolloutOutcomes(t *testing.T) {
	require.Empty(t, newRollout("pending").progress().outcome)
	require.Equal(t, `Job "web" is complete`, newRollout("complete").progress().outcome)

	r := newRollout("running")
	require.Equal(t, `Job "web" is running`, r.progress().outcome)
	require.NoError(t, r.progress().failure)
	r.job.Evaluated = false
	require.Empty(t, r.progress().outcome)
	r.job.Version = new(uint64(2))
	require.ErrorContains(t, r.progress().failure, "replaced")
}

func TestRolloutFailsWithTheLastEvent(t *testing.T) {
	r := newRollout("failed")
	r.allocs[0].TaskStates = map[string]*api.TaskState{"work": {Failed: true, Events: []*api.TaskEvent{
		{Type: api.TaskTerminated, DisplayMessage: "Exit Code: 3"},
		{Type: api.TaskNotRestarting, DisplayMessage: "no attempts left"},
	}}}
	require.ErrorContains(t, r.progress().failure, `task "work": Terminated: Exit Code: 3; Not Restarting: no attempts left`)
}

func TestPluginRolloutWaitsForItsOwnInstance(t *testing.T) {
	r := newRollout("running")
	r.job.TaskGroups[0].Tasks[0].CSIPluginConfig = &api.TaskCSIPluginConfig{ID: "disk"}
	r.instances = []nomadcompat.InstanceView{{AllocID: "old", Task: "work"}}
	require.Empty(t, r.progress().outcome)

	r.instances = append(r.instances, nomadcompat.InstanceView{AllocID: "new", Task: "work", Problem: problem.New(problem.PluginUnhealthy, "no socket")})
	require.Equal(t, "no socket", r.progress().waits[0].problem.Message)

	r.instances[1].Problem = nil
	require.Contains(t, r.progress().outcome, "healthy")
}

func TestOnlyStartingThingsDelayTheVerdictOnPlacement(t *testing.T) {
	for code, wantExpired := range map[problem.Code]bool{problem.NoNode: true, problem.VolumeInUse: true, problem.PluginUnhealthy: false} {
		r := newRollout("running")
		r.job.Waits = []problem.Problem{{Code: code}}
		_, expired := newFollower(printer{out: new(strings.Builder)}, time.Minute).observe(r.progress().waits, time.Now())
		require.Equal(t, wantExpired, expired, code)
	}
}
