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
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

var sleeper = []string{"/bin/sh", "-c", "exec sleep 1000"}

// TestContainerd takes turns between the engine alone and Berth with a volume on that engine.
// Nomad has no such driver of its own.
func TestContainerd(t *testing.T) {
	if !sandbox.Enter(t, engines.ContainerdTools...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Containerd})
	engine, err := containerd.New(engines.ContainerdSocket, containerd.WithDefaultNamespace(engines.Namespace))
	require.NoError(t, err)
	defer engine.Close()
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	start := func(id string) time.Duration {
		a.Create(rig.Volume{ID: id})
		return submit(t, a, rig.Job{ID: id, Volume: id, Driver: model.Containerd, Script: sleeper[2]})
	}

	var alone, berth, added []time.Duration
	for i := range rounds {
		id := fmt.Sprint("job", i)
		alone, berth = append(alone, runOnContainerd(t.Context(), t, engine, fmt.Sprint("alone", i))), append(berth, start(id))
		added = append(added, berth[i]-alone[i])
		a.Berth("job", "stop", "-purge", id)
	}
	report("containerd: the engine's own create and start", alone, "")
	report("containerd: submit to running, one volume", berth, "")
	report("containerd: added by Berth", added, "(aim: 100 ms)")

	const tasks = 40
	before := memory(t, a.PID())
	for i := range tasks {
		start(fmt.Sprint("held", i))
	}
	fmt.Printf("FIGURE %-52s %.1f MiB  (aim: 5 MiB)\n", "containerd: memory per container", (memory(t, a.PID())-before)/tasks)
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
