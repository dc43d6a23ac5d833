//go:build bench

package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

var sleeper = []string{"/bin/sh", "-c", "exec sleep 1000"}

// compare takes turns between the engine alone and Berth with a volume on that engine.
func compare(t *testing.T, job rig.Job, alone func(round int) time.Duration) {
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	job.Script = sleeper[2]
	var engine, berth, added []time.Duration
	for i := range rounds {
		job.ID, job.Volume = fmt.Sprint("job", i), fmt.Sprint("volume", i)
		a.Create(rig.Volume{ID: job.Volume})
		engine, berth = append(engine, alone(i)), append(berth, submit(t, a, job))
		added = append(added, berth[i]-engine[i])
		a.Berth("job", "stop", "-purge", job.ID)
	}
	name := string(job.Driver)
	report(name+": the engine's own create and start", engine, "")
	report(name+": submit to running, one volume", berth, "")
	report(name+": added by Berth", added, "(aim: 100 ms)")
	reportMemory(t, a, name+": memory per container", job)
}

func TestDocker(t *testing.T) {
	if !sandbox.Enter(t, engines.Tools...) {
		return
	}
	docker := rig.Engines(t, []model.DriverName{model.Docker}).Client
	compare(t, rig.Job{Driver: model.Docker, InConfig: `network_mode = "host"`}, func(int) time.Duration {
		began := time.Now()
		made, err := docker.ContainerCreate(t.Context(), client.ContainerCreateOptions{
			Config: &container.Config{Image: engines.Busybox, Cmd: sleeper}, HostConfig: &container.HostConfig{NetworkMode: "host"},
		})
		require.NoError(t, err)
		_, err = docker.ContainerStart(t.Context(), made.ID, client.ContainerStartOptions{})
		require.NoError(t, err)
		took := time.Since(began)
		_, err = docker.ContainerRemove(t.Context(), made.ID, client.ContainerRemoveOptions{Force: true})
		require.NoError(t, err)
		return took
	})
}

func TestContainerd(t *testing.T) {
	if !sandbox.Enter(t, engines.ContainerdTools...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Containerd})
	engine, err := containerd.New(engines.ContainerdSocket, containerd.WithDefaultNamespace(engines.Namespace))
	require.NoError(t, err)
	defer engine.Close()
	compare(t, rig.Job{Driver: model.Containerd}, func(round int) time.Duration {
		return runOnContainerd(t.Context(), t, engine, fmt.Sprint("alone", round))
	})
}

func runOnContainerd(ctx context.Context, t *testing.T, engine *containerd.Client, id string) time.Duration {
	image, err := engine.GetImage(ctx, engines.Busybox)
	require.NoError(t, err)
	began := time.Now()
	made, err := engine.NewContainer(ctx, id, containerd.WithNewSnapshot(id, image), containerd.WithNewSpec(oci.WithProcessArgs(sleeper...)))
	require.NoError(t, err)
	task, err := made.NewTask(ctx, cio.NullIO)
	require.NoError(t, err)
	require.NoError(t, task.Start(ctx))
	took := time.Since(began)
	_, err = task.Delete(ctx, containerd.WithProcessKill)
	require.NoError(t, err)
	require.NoError(t, made.Delete(ctx, containerd.WithSnapshotCleanup))
	return took
}
