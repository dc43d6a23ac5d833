package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// rolling is a job whose versions differ in their script.
func rolling(version, count int, update string) rig.Job {
	return rig.Job{
		ID: "web", Count: count, Script: fmt.Sprintf("echo v%d; exec sleep 1000", version),
		InGroup: "update {\nmin_healthy_time = \"300ms\"\n" + update + "\n}",
	}
}

func untilDeployment(a *rig.Agent, done func(*api.Deployment) bool) *api.Deployment {
	return rig.Until(a, "/v1/job/web/deployment", func(d *api.Deployment) bool { return d != nil && done(d) })
}

func untilDeployed(a *rig.Agent, version uint64) {
	untilDeployment(a, func(d *api.Deployment) bool { return d.JobVersion == version && d.Status == "successful" })
}

func wantedVersions(a *rig.Agent) (versions []uint64) {
	for _, alloc := range a.Allocs("web") {
		if alloc.DesiredStatus == "run" {
			versions = append(versions, alloc.JobVersion)
		}
	}
	slices.Sort(versions)
	return versions
}

// mostDown goes by the tasks' own times, so it misses no moment.
func mostDown(allocs []rig.Alloc, count int) (most int) {
	for _, ended := range allocs {
		at, up := ended.TaskStates["main"].FinishedAt, 0
		for _, alloc := range allocs {
			if task := alloc.TaskStates["main"]; !task.StartedAt.After(at) && (task.FinishedAt.IsZero() || task.FinishedAt.After(at)) {
				up++
			}
		}
		if !at.IsZero() {
			most = max(most, count-up)
		}
	}
	return most
}

func TestARollingUpdateKeepsToMaxParallelThroughAKill(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Run(rolling(0, 5, "max_parallel = 2"))
	require.Equal(t, "successful", rig.Get[api.Deployment](a, "/v1/job/web/deployment").Status)

	a.Submit(rolling(1, 5, "max_parallel = 2\nhealth_check = \"manual\""))
	d := untilDeployment(a, func(d *api.Deployment) bool { return d.JobVersion == 1 })
	a.Kill()
	a.Start()
	for range 5 {
		unjudged := func(alloc rig.Alloc) bool {
			return alloc.JobVersion == 1 && alloc.ClientStatus == "running" && alloc.DeploymentStatus.Healthy == nil
		}
		allocs := a.UntilAllocs("web", func(allocs []rig.Alloc) bool { return slices.ContainsFunc(allocs, unjudged) })
		_, _, err := a.API.Deployments().SetAllocHealth(d.ID, []string{allocs[slices.IndexFunc(allocs, unjudged)].ID}, nil, nil)
		require.NoError(t, err)
	}
	untilDeployed(a, 1)

	a.Submit(rolling(2, 5, "max_parallel = 2"))
	untilDeployment(a, func(d *api.Deployment) bool { return d.JobVersion == 2 && d.TaskGroups["main"].HealthyAllocs > 0 })
	a.Kill()
	a.Start()
	untilDeployed(a, 2)
	require.Equal(t, []uint64{2, 2, 2, 2, 2}, wantedVersions(a))
	allocs := a.UntilAllocs("web", func(allocs []rig.Alloc) bool {
		return !slices.ContainsFunc(allocs, func(alloc rig.Alloc) bool { return alloc.JobVersion < 2 && !alloc.Settled })
	})
	require.Len(t, allocs, 15)
	require.Contains(t, []int{1, 2}, mostDown(allocs, 5))
}

func TestCanariesArePromotedByHandOrByThemselves(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Run(rolling(0, 2, "canary = 1"))
	a.Submit(rolling(1, 2, "canary = 1"))
	untilDeployment(a, func(d *api.Deployment) bool { return d.JobVersion == 1 && d.TaskGroups["main"].HealthyAllocs == 1 })
	waiting := a.Command(rolling(1, 2, "canary = 1").String(), "job", "run", "-timeout", "200ms", "-")
	require.Equal(t, 2, waiting.Code)
	require.Contains(t, waiting.Output, "berth job promote web")
	require.Equal(t, []uint64{0, 0, 1}, wantedVersions(a))
	require.Contains(t, a.Refused("", "job", "scale", "web", "3"), "active deployment")
	a.Berth("job", "promote", "web")
	require.Equal(t, []uint64{1, 1}, wantedVersions(a))

	a.Run(rolling(2, 2, "canary = 2\nauto_promote = true"))
	require.Equal(t, []uint64{2, 2}, wantedVersions(a))
	require.Contains(t, a.Berth("deployment", "list"), "completed successfully")

	exclusive := rolling(3, 1, "canary = 1")
	exclusive.Volume = "v"
	require.Contains(t, a.Refused(exclusive.String(), "job", "run", "-"), "set canary = 0")
}

func TestABadUpdateOnAVolumeRevertsWithItsData(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	job := rolling(0, 1, "auto_revert = true")
	job.Volume, job.Script = "v", "echo x >> /data/log; cat /data/log; exec sleep 1000"
	job.InGroup += rig.NoRetries
	a.Printed(a.Run(job), "x\n")

	job.Script, job.InGroup = "exit 3", "update {\nauto_revert = true\n}"+rig.NoRetries
	failed := a.Command(job.String(), "job", "run", "-")
	require.Equal(t, 1, failed.Code)
	require.Contains(t, failed.Output, "Exit Code: 3")
	require.Contains(t, failed.Output, "rolling back to job version 0")
	untilDeployed(a, 2)
	a.Printed(a.Running("web"), "x\nx\n")
	require.Regexp(t, `(?s)Version += 2\nStable += true.*exit 3.*Version += 1\nStable += false`, a.Berth("job", "history", "-p", "web"))

	a.Create(rig.Volume{ID: "w"})
	hold := p.Fault(strict.Fault{RPC: strict.Attach, Times: 1, Hold: true})
	stuck := rolling(3, 1, fmt.Sprintf("healthy_deadline = %q", 2*time.Second))
	stuck.Volume = "w"
	a.Submit(stuck)
	p.Reached(hold)
	require.Contains(t, untilDeployment(a, func(d *api.Deployment) bool { return d.Status == "failed" }).StatusDescription, `volume "w"`)
	require.NoError(t, hold.Clear())
	a.Running("web")
}

func TestARollingUpdateMayChangeHowASharedVolumeIsMounted(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	shared := model.Use{Access: model.MultiNodeMultiWriter, Attachment: model.FileSystem}
	a.Create(rig.Volume{ID: "v", Use: shared})
	job := rolling(0, 2, "")
	job.Volume, job.Use = "v", shared
	a.Run(job)
	job.InVolume = "mount_options {\nmount_flags = [\"noatime\"]\n}"
	plan := a.Command(job.String(), "job", "plan", "-")
	require.Contains(t, plan.Output, `MountFlags[0]: "[REDACTED]"`)
	require.NotContains(t, plan.Output, "noatime")
	a.Run(job)
}

func TestPlanScaleAndRevert(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	plan := func(job rig.Job, code int, words string) {
		t.Helper()
		result := a.Command(job.String(), "job", "plan", "-")
		require.Equal(t, code, result.Code, result.Output)
		require.Contains(t, result.Output, words)
	}
	job := rolling(0, 1, "")
	plan(job, 1, "(1 create)")
	require.Contains(t, a.Berth("job", "status"), "No jobs")
	a.Run(job)
	plan(job, 0, fmt.Sprint("-check-index ", *rig.Get[api.Job](a, "/v1/job/web").JobModifyIndex))
	plan(rolling(1, 1, ""), 1, "forces create/destroy update")
	plan(rolling(0, 1, "max_parallel = 3"), 0, `MaxParallel: "1" => "3"`)
	plan(rolling(0, 1, "max_parallel = -1"), 255, "max_parallel")
	plan(rig.Job{ID: "other", Volume: "none"}, 1, "no such volume")
	plan(rig.Job{ID: "other", Volume: "new", InVolume: "create {\nplugin_id = \"p\"\nsecrets {\nkey = \"hush\"\n}\n}"}, 1, "plugin")

	a.Berth("job", "scale", "web", "3")
	require.Equal(t, []uint64{1, 1, 1}, wantedVersions(a))
	a.Pipe(rolling(1, 1, "").String(), "job", "run", "-preserve-counts", "-")
	require.Equal(t, []uint64{2, 2, 2}, wantedVersions(a))
	require.Contains(t, a.Refused("", "job", "revert", "web", "7"), "no version 7")
	a.Berth("job", "revert", "web", "0")
	require.Equal(t, []uint64{3}, wantedVersions(a))
	a.Printed(a.Running("web"), "v0\n")

	a.Submit(rig.Job{ID: "once", Script: "exit 1", InGroup: rig.NoRetries})
	a.Settled("once")
	a.Berth("job", "eval", "once")
	require.Len(t, a.Allocs("once"), 1)
	a.Berth("job", "eval", "-force-reschedule", "once")
	require.Len(t, a.Allocs("once"), 2)
	require.Contains(t, a.Berth("eval", "list", "-job", "once"), "complete")
}
