package driver_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
)

// waitInBackground follows a process as a node does, and returns a way to get its exit.
func (r *rig) waitInBackground(process driver.Process) (exit func() model.Exit) {
	ended := make(chan model.Exit, 1)
	go func() {
		defer close(ended)
		if exit, err := process.Wait(r.ctx); err == nil {
			ended <- exit
		}
	}()
	return func() model.Exit {
		exit, ok := <-ended
		require.True(r, ok, "the process did not end")
		return exit
	}
}

// requireUnsettled checks that Wait reports no end, over several of its attempts.
func (r *rig) requireUnsettled(process driver.Process) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, 600*time.Millisecond)
	defer cancel()
	_, err := process.Wait(ctx)
	require.ErrorIs(r, err, context.DeadlineExceeded)
}

func (r *rig) only(prefix string) int {
	r.Helper()
	pids := r.running(prefix)
	require.Len(r, pids, 1, prefix)
	return pids[0]
}

// runFile is the path of a file in the directory of the task's run.
func (r *rig) runFile(name string) string {
	return filepath.Join(string(r.task.StateDir), r.names(string(r.task.StateDir))[0], name)
}

func TestContainerdsInfoIsTrueNow(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		require.True(r, r.driver.Info(r.ctx).Healthy)
		require.Contains(r, containerd.New(containerd.Config{Disabled: true}).Info(r.ctx).Reason, "enabled = true")
		absent := filepath.Join(r.dir(), "absent.sock")
		require.Regexp(r, absent+".*no such file.*`address`", containerd.New(containerd.Config{Address: absent}).Info(r.ctx).Reason)

		thaw := r.engines.Containerd.Freeze()
		require.Contains(r, r.driver.Info(r.ctx).Reason, "does not answer")
		thaw()
		r.engines.Containerd.Kill()
		require.Regexp(r, engines.ContainerdSocket+".*refused.*`address`", r.driver.Info(r.ctx).Reason)
		_, err := r.driver.Start(r.ctx, r.task)
		require.ErrorContains(r, err, "`address`")
		_, err = r.tryRecover()
		require.ErrorIs(r, err, driver.ErrNotStarted)
		r.engines.Containerd.Start()
		require.Equal(r, model.DriverInfo{Healthy: true}, r.driver.Info(r.ctx))
	})
}

func TestAContainerOutlivesItsEngine(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		process := r.startPaused("pause; exit 9")
		exit := r.waitInBackground(process)
		r.engines.Containerd.Restart()
		r.engines.Containerd.Kill()
		r.engines.Containerd.Start()
		r.resume()
		require.Equal(r, 9, exit().Code)
		r.engines.Containerd.Kill()
		require.Equal(r, 9, r.wait(r.recovered()).Code)
		require.ErrorContains(r, process.Destroy(r.ctx), "does not answer")
		r.engines.Containerd.Start()
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

func TestAContainerLogsWithoutAgentOrEngine(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		const lines = 300000 // Far more than the pipes hold.
		r.script(fmt.Sprintf("pause; seq %d; echo done; exec sleep 1000", lines))
		kill := r.startAgent()
		r.awaitOutput("paused\n")
		require.Eventually(r, func() bool { _, err := os.Stat(r.runFile("executed")); return err == nil }, patience, time.Millisecond)
		kill()
		r.engines.Containerd.Kill()
		r.resume()
		var want strings.Builder
		for line := range lines {
			fmt.Fprintln(&want, line+1)
		}
		require.Eventually(r, func() bool { return len(r.running("sleep")) == 1 }, patience, time.Millisecond)

		resident := regexp.MustCompile(`RssAnon:\s+(\d+) kB`).FindStringSubmatch(r.read(fmt.Sprintf("/proc/%d/status", r.only("berth-log"))))
		kib, err := strconv.Atoi(resident[1])
		require.NoError(r, err)
		require.Less(r, kib, 5<<10)

		process := r.recovered()
		require.Equal(r, r.only("sleep"), process.PID())
		r.requireUnsettled(process)
		require.NoError(r, process.Signal(unix.SIGTERM))
		r.awaitDeath(process.PID())
		r.engines.Containerd.Start()
		exit := r.wait(process)
		require.True(r, exit.Signal == int(unix.SIGTERM) || exit.Lost, "only an old engine keeps an exit that it missed: %v", exit)
		require.True(r, "paused\n"+want.String()+"done\n" == r.log(false), "the log is not whole")
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

func TestAKilledLogWriterIsReplaced(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		process := r.startPaused("pause; head -c 900000 /dev/zero")
		writer := r.only("berth-log")
		require.NoError(r, unix.Kill(writer, unix.SIGKILL))
		r.awaitDeath(writer)
		r.resume()
		require.Equal(r, len("paused\n")+900000, len(r.finish(process)))
	})
}

func TestAContainerWhoseShimIsKilledEnds(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		process := r.startPaused("pause")
		exit := r.waitInBackground(process)
		shim := regexp.MustCompile(`PPid:\s+(\d+)`).FindStringSubmatch(r.read(fmt.Sprintf("/proc/%d/status", process.PID())))
		pid, err := strconv.Atoi(shim[1])
		require.NoError(r, err)
		require.NoError(r, unix.Kill(pid, unix.SIGKILL))
		require.True(r, exit().Lost)
		require.Empty(r, r.running("sh -c pause"))
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

// bundles is where the engine keeps a directory for each of Berth's shims.
const bundles = "/run/containerd/io.containerd.runtime.v2.task/berth"

func (r *rig) engineIsIdle() bool { return len(r.names(bundles))+len(r.running("runc")) == 0 }

// stepsOfAStart returns the signs of each step of a start, in their order.
func (r *rig) stepsOfAStart() []func() bool {
	exists := func(pattern string) func() bool {
		return func() bool { found, _ := filepath.Glob(pattern); return len(found) > 0 }
	}
	run, bundle := string(r.task.StateDir)+"/*", bundles+"/*"
	return []func() bool{
		exists(run), exists(run + "/alive"), exists(bundle), exists(bundle + "/address"), exists(bundle + "/runtime"),
		exists(bundle + "/log.json"), exists(bundle + "/init.pid"), exists(run + "/run.json"), exists(run + "/executed"),
	}
}

func TestKillingTheAgentDuringAContainersStart(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		r.command("sleep", "1000")
		outcomes := map[bool]int{}
		for step, reached := range r.stepsOfAStart() {
			kill := r.startAgent()
			require.Eventually(r, reached, patience, 100*time.Microsecond, "step %d", step)
			kill()

			process, err := r.tryRecover()
			started := !errors.Is(err, driver.ErrNotStarted)
			if outcomes[started]++; started {
				require.NoError(r, err)
				require.Equal(r, []int{process.PID()}, r.running("sleep"), "step %d", step)
				require.NoError(r, process.Signal(unix.SIGKILL))
				require.Equal(r, 9, r.wait(process).Signal)
				require.NoError(r, process.Destroy(r.ctx))
			}
			require.Empty(r, r.running("sleep"))
			// The engine undoes a call that lost its caller in its own time.
			require.Eventually(r, r.engineIsIdle, patience, time.Millisecond, "step %d", step)
			r.requireNothingLeft()
		}
		require.Len(r, outcomes, 2)
	})
}

func TestKillingTheEngineDuringAContainersStart(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		r.command("sleep", "1000")
		// Killed any earlier, the engine may lose track of a bundle that it has half made.
		const processExists = 6
		for step, reached := range r.stepsOfAStart()[processExists:] {
			var starting sync.WaitGroup
			var process driver.Process
			var err error
			starting.Go(func() { process, err = r.driver.Start(r.ctx, r.task) })
			require.Eventually(r, reached, patience, 100*time.Microsecond, "step %d", step)
			r.engines.Containerd.Kill()
			starting.Wait()
			require.NoError(r, err, "only the engine can tell that nothing runs")

			r.engines.Containerd.Start()
			exit := r.waitInBackground(process)
			require.NoError(r, process.Signal(unix.SIGKILL))
			require.False(r, exit().Success())
			require.NoError(r, process.Destroy(r.ctx))
			require.Empty(r, r.running("sleep"))
			require.Eventually(r, r.engineIsIdle, patience, time.Millisecond, "step %d", step)
			r.requireNothingLeft()
		}
	})
}

func TestAHalfMadeStartWaitsForTheEngine(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		r.command("sleep", "1000")
		r.start()
		require.NoError(r, errors.Join(os.Remove(r.runFile("executed")), os.Truncate(r.runFile("run.json"), 3)))
		r.engines.Containerd.Kill()

		process := r.recovered()
		r.requireUnsettled(process)
		r.engines.Containerd.Start()
		require.True(r, r.wait(process).Lost)
		require.Empty(r, r.running("sleep"))
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

func TestContainerdTouchesOnlyWhatItLabelled(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		id := r.task.ID + "-stranger"
		r.engines.Ctr("containers", "create", engines.Busybox, id, "true")
		for _, c := range []struct{ owner, left string }{{"another", id + "\n"}, {r.task.ID, ""}} {
			r.engines.Ctr("containers", "label", id, "berth.task="+c.owner)
			require.NoError(r, os.Mkdir(filepath.Join(string(r.task.StateDir), id), 0o700))
			_, err := r.tryRecover()
			require.ErrorIs(r, err, driver.ErrNotStarted)
			require.Equal(r, c.left, r.engines.Ctr("containers", "list", "--quiet"))
		}
	})
}
