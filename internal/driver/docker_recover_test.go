package driver_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
)

func (r dockerRig) relay() int {
	pids := r.running("berth-log ")
	require.Len(r, pids, 1)
	return pids[0]
}

// orphan leaves a paused task whose agent has been killed after its Start returned.
func (r dockerRig) orphan(script string) {
	r.script(script)
	changes := r.watchState()
	kill := r.startAgent()
	for started := false; !started; {
		started = startReturned(changes())
	}
	r.awaitOutput("paused\n")
	kill()
}

func startReturned(change uint32) bool {
	return change&(unix.IN_ATTRIB|unix.IN_ISDIR) == unix.IN_ATTRIB|unix.IN_ISDIR
}

func TestDockerLogsGoOnWithoutTheAgent(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		const lines = 100_000
		r.orphan(fmt.Sprintf(`pause; seq %d; printf '\377no newline'`, lines))
		relay := r.relay()
		r.resume()
		r.awaitDeath(relay)
		want := []byte("paused\n")
		for line := range lines {
			want = fmt.Appendln(want, line+1)
		}
		require.Equal(r, string(want)+"\377no newline", r.finish(r.recovered()))
		r.requireNothingLeft()
	})
}

func TestDockerReplacesAKilledRelay(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		require.NoError(r, unix.Mkfifo(r.local("begin"), 0o644))
		r.script("read -r _ < local/begin; echo one; echo err >&2; pause; echo two")
		process := r.start()
		relay := r.relay()
		require.NoError(r, unix.Kill(relay, unix.SIGKILL))
		r.awaitDeath(relay)
		r.write(r.local("begin"), "\n")
		r.awaitOutput("paused\n")
		r.resume()
		r.wait(process)
		require.Equal(r, "err\n", r.log(true))
		require.Equal(r, "one\npaused\ntwo\n", r.finish(process))
	})
}

func TestDockerTasksOutliveTheEngine(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		require.NoError(r, unix.Mkfifo(r.local("said"), 0o644))
		r.orphan(`trap "echo last; exit 4" TERM; pause; echo meanwhile; echo > local/said; sleep 1000 & wait`)
		r.engines.Docker.Kill()
		require.Contains(r, r.driver.Info(r.ctx).Reason, "nothing listens there")
		r.resume()
		r.read(r.local("said"))

		process := r.recovered()
		_, err := process.Usage(r.ctx)
		require.NoError(r, err)
		require.ErrorContains(r, process.Destroy(r.ctx), "cannot reach Docker")
		require.ErrorContains(r, process.Signal(unix.SIGTERM), "cannot reach Docker")
		r.engines.Docker.Start()
		require.True(r, r.driver.Info(r.ctx).Healthy)
		require.Equal(r, 4, r.wait(process).Code)
		require.Equal(r, "paused\nmeanwhile\nlast\n", r.log(false))
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	}, "--live-restore")
}

func TestDockerRelaysAgainWithoutAnEngineLog(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.options().Logging = &model.Logging{Type: "none"}
		r.startPaused("pause; while :; do echo again; sleep 0.1; done")
		relay := r.relay()
		require.NoError(r, unix.Kill(relay, unix.SIGKILL))
		r.awaitDeath(relay)
		r.resume()
		r.awaitOutput("again\n")
	})
}

func TestDockerReportsAnExitThatTheEngineMissed(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		process := r.startPaused("pause; exit 6")
		r.engines.Docker.Stop()
		r.resume()
		r.awaitDeath(process.PID())
		r.engines.Docker.Start()
		require.Equal(r, 6, r.wait(process).Code)
		require.Equal(r, "paused\n", r.log(false))
	}, "--live-restore")
}

func TestDockerReportsTasksThatTheEngineEnds(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		process := r.startPaused(`trap "exit 3" TERM; sleep 1000 & echo paused; wait`)
		r.engines.Docker.Restart()
		require.Equal(r, 3, r.wait(process).Code)
		require.Equal(r, "paused\n", r.log(false))

		_, err := r.engines.Client.ContainerRemove(r.ctx, r.containers()[0].ID, client.ContainerRemoveOptions{})
		require.NoError(r, err)
		process = r.recovered()
		require.True(r, r.wait(process).Lost)
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

func TestDockerIsNotHeldUpByAHungEngine(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.orphan("pause")
		thaw := r.engines.Docker.Freeze()
		process := r.recovered()
		require.Contains(r, r.driver.Info(r.ctx).Reason, "deadline exceeded")
		thaw()
		r.resume()
		require.Equal(r, "paused\n", r.finish(process))
	})
}

func TestDockerSurvivesAKillDuringStart(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.task.User = "app" // Looking that up takes a container too.
		r.script("echo once; exec sleep 1000")
		for step, last := 1, false; !last; step++ {
			changes := r.watchState()
			kill := r.startAgent()
			for seen := 0; seen < step && !last; seen++ {
				last = startReturned(changes())
			}
			kill()

			process, err := r.tryRecover()
			if !errors.Is(err, driver.ErrNotStarted) || last {
				require.NoError(r, err)
				r.awaitOutput("once\n")
				require.NoError(r, process.Destroy(r.ctx))
				require.Equal(r, "once\n", r.log(false))
			}
			require.Empty(r, r.running("sleep"))
			r.requireNothingLeft()
			r.task.LogDir = r.another().task.LogDir
		}
	})
}

func TestDockerUndoesACancelledStart(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.command("sleep", "1000")
		for _, step := range []int{2, 4} { // Each time, a record has just been written.
			ctx, cancel := context.WithCancel(r.ctx)
			changes, result := r.watchState(), make(chan error)
			go func() {
				process, err := r.driver.Start(ctx, r.task)
				if err == nil {
					err = errors.Join(context.Canceled, process.Destroy(r.ctx)) // It has won the race.
				}
				result <- err
			}()
			for range step {
				changes()
			}
			cancel()
			require.ErrorIs(r, <-result, context.Canceled)
			require.Empty(r, r.running("sleep"))
			r.requireNothingLeft()
		}
	})
}

func TestDockerTouchesOnlyItsOwnContainers(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		process := r.startPaused("pause")
		own := r.containers()[0]
		require.NoError(r, process.Destroy(r.ctx))
		occupy := func(name string, labels map[string]string) string {
			made, err := r.engines.Client.ContainerCreate(r.ctx, client.ContainerCreateOptions{
				Name: strings.TrimPrefix(name, "/"), Config: &container.Config{Image: engines.Busybox, Cmd: []string{"true"}, Labels: labels},
			})
			require.NoError(r, err)
			return made.ID
		}
		occupy(own.Names[0], own.Labels)
		r.output("true")
		require.Empty(r, r.containers(), "a labelled leftover is replaced")

		foreign := []string{occupy(own.Names[0], nil), occupy("berth-net-group", nil)}
		_, err := r.driver.Start(r.ctx, r.task)
		require.ErrorContains(r, err, "Berth did not make")
		maker, ok := r.driver.(driver.NamespaceMaker)
		require.True(r, ok)
		_, err = maker.MakeNamespace(r.ctx, driver.Network{ID: "group"})
		require.ErrorContains(r, err, "Berth did not make")
		require.NoError(r, maker.RemoveNamespace(r.ctx, "group"))
		_, err = r.tryRecover()
		require.ErrorIs(r, err, driver.ErrNotStarted)
		left := r.containers()
		require.Len(r, left, 2)
		require.ElementsMatch(r, foreign, []string{left[0].ID, left[1].ID})
	})
}
