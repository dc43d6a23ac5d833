//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const (
	// workload marks its volume, and ends at once on either usual signal, so no side sits out a kill_timeout.
	workload = "trap exit INT TERM; : >/data/ran; sleep 100000 & wait"
	// longestQuery bounds how late a change is seen that does not wake a blocking query.
	longestQuery = 100 * time.Millisecond
	// longestWait is for one result, which may stand last in a long queue.
	longestWait = 5 * time.Minute
)

// lenient lets the empty accessibility_requirements pass with which Nomad creates a volume.
var lenient = strict.Settings{Lenient: true}

// agent is a Berth or a Nomad with a healthy plugin. Nothing below its start knows which.
type agent struct {
	t      *testing.T
	api    *api.Client
	pid    int
	driver model.DriverName
	plugin *strict.Backend
	// untilHealthy is how long the plugin took from its submission.
	untilHealthy time.Duration
}

func startAgent(t *testing.T, s side, driver model.DriverName) *agent {
	client, err := api.NewClient(&api.Config{Address: rig.Address})
	require.NoError(t, err)
	backend := sandbox.Dir(t)
	a := &agent{t: t, api: client, driver: driver, plugin: strict.Open(backend)}
	require.NoError(t, a.plugin.Configure(lenient))
	var dataDir string
	if s == nomadSide {
		a.pid, dataDir = startNomad(t, client, driver)
	} else {
		berth := rig.Start(t)
		a.pid, dataDir = berth.PID(), berth.DataDir
	}

	// Nomad's exec driver cannot run a plugin that mounts, and its raw_exec needs this directory named.
	job := a.parse(rig.Job{
		ID: "plugin", Type: "system", Driver: model.RawExec,
		Script: fmt.Sprintf("exec %s -dir %s -node-id alpha", rig.Binary("strict"), backend),
		InTask: fmt.Sprintf("csi_plugin {\nid = \"strict\"\ntype = \"monolith\"\nstage_publish_base_dir = %q\n}",
			filepath.Join(dataDir, "client/csi/monolith/strict")),
	})
	a.untilHealthy = timeOf(func() {
		a.submit(job)
		await(a, "/v1/plugins?type=csi", func(plugins []api.CSIPluginListStub) bool {
			return len(plugins) == 1 && plugins[0].ControllersHealthy == 1 && plugins[0].NodesHealthy == 1
		})
	})
	return a
}

// await asks with blocking queries until the answer is done.
func await[T any](a *agent, path string, done func(T) bool) {
	ctx, cancel := context.WithTimeout(a.t.Context(), longestWait)
	defer cancel()
	var last T
	for query := (&api.QueryOptions{WaitTime: longestQuery}).WithContext(ctx); ; {
		var answer T
		meta, err := a.api.Raw().Query(path, &answer, query)
		if err != nil {
			shown, _ := json.Marshal(last)
			a.t.Fatalf("waiting on %s: %v; its last answer was %s", path, err, shown)
		}
		if done(answer) {
			return
		}
		last, query.WaitIndex = answer, meta.LastIndex
	}
}

func volumeName(i int) string { return fmt.Sprint("volume", i) }

func (a *agent) create(i int) {
	_, _, err := a.api.CSIVolumes().Create(&api.CSIVolume{
		ID: volumeName(i), Name: volumeName(i), PluginID: "strict",
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
	}, nil)
	require.NoError(a.t, err)
}

// provide creates a volume that anyone may write to, since Nomad leaves a new one to root.
func (a *agent) provide(i int) {
	a.create(i)
	require.NoError(a.t, os.Chmod(a.files(i), 0o777))
}

func (a *agent) files(i int) string { return a.plugin.Files(strict.VolumeID(volumeName(i))) }

func (a *agent) parse(job rig.Job) *api.Job {
	file, err := jobspec.Parse(jobspec.Input{Name: job.ID, Source: []byte(job.String())})
	require.NoError(a.t, err)
	return file.Job
}

// job is a version of the service that uses the volume of its number.
func (a *agent) job(i, version int) *api.Job {
	job := rig.Job{
		ID: fmt.Sprint("job", i), Driver: a.driver, Volume: volumeName(i), Script: fmt.Sprint(workload, " # ", version),
		InTask: "resources {\ncpu = 100\nmemory = 32\n}",
	}
	if a.driver == model.Docker {
		job.InConfig = `network_mode = "host"`
	}
	return a.parse(job)
}

// submission is a version of a job that has been accepted.
type submission struct {
	job string
	// index is one that no allocation of an earlier version was created after.
	index uint64
}

func (a *agent) submit(job *api.Job) submission {
	reply, _, err := a.api.Jobs().Register(job, nil)
	require.NoError(a.t, err)
	return submission{*job.ID, reply.JobModifyIndex}
}

// awaitRunning lets an allocation fail and be replaced, which costs its side the time.
func (a *agent) awaitRunning(s submission) {
	await(a, "/v1/job/"+s.job+"/allocations", func(allocs []api.AllocationListStub) bool {
		return slices.ContainsFunc(allocs, func(alloc api.AllocationListStub) bool {
			return alloc.CreateIndex >= s.index && alloc.ClientStatus == api.AllocClientStatusRunning
		})
	})
}

// requireSound checks that the jobs and the plugin run, and that each task has written to its volume.
func (a *agent) requireSound(jobs int) {
	await(a, "/v1/allocations", func(allocs []api.AllocationListStub) bool {
		ended := func(alloc api.AllocationListStub) bool { return alloc.ClientStatus != api.AllocClientStatusRunning }
		return len(slices.DeleteFunc(allocs, ended)) == jobs+1
	})
	for i := range jobs {
		rig.Eventually(a.t, volumeName(i)+" is written to", func() bool {
			_, err := os.Stat(filepath.Join(a.files(i), "ran"))
			return err == nil
		})
	}
}
