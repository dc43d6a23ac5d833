package driver_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// agentRole is the name under which the test binary acts as an agent that can be killed.
const agentRole = "test-agent"

func TestMain(m *testing.M) {
	if os.Args[0] != agentRole {
		os.Exit(m.Run())
	}
	var task driver.Task
	if err := json.Unmarshal([]byte(os.Args[2]), &task); err != nil {
		log.Fatal(err)
	}
	task.Progress = func(string) {}
	if _, err := drivers[model.DriverName(os.Args[1])]().Start(context.Background(), &task); err != nil {
		log.Fatal(err)
	}
	// A last change, for a test that counts them.
	_ = os.Chmod(string(task.StateDir), 0o700)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startAgent has another process start the task, and returns a way to kill -9 that process.
func (r *rig) startAgent() (kill func()) {
	task, err := json.Marshal(r.task)
	require.NoError(r, err)
	agent := &exec.Cmd{Path: "/proc/self/exe", Args: []string{agentRole, string(r.name), string(task)}, Stderr: os.Stderr}
	_, err = agent.StdinPipe()
	require.NoError(r, err)
	require.NoError(r, agent.Start())
	return func() {
		require.NoError(r, agent.Process.Kill())
		require.ErrorContains(r, agent.Wait(), "killed")
	}
}

func (r *rig) tryRecover() (driver.Process, error) {
	return drivers[r.name]().Recover(r.ctx, &driver.Task{ID: r.task.ID, StateDir: r.task.StateDir})
}

func (r *rig) recovered() driver.Process {
	r.Helper()
	process, err := r.tryRecover()
	require.NoError(r, err)
	return process
}

func TestATaskOutlivesTheAgent(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.script("pause; echo alone; exit 9")
		kill := r.startAgent()
		r.awaitOutput("paused\n")
		kill()

		running := r.recovered()
		require.Equal(r, []int{running.PID()}, r.running("sh -c pause"))
		_, err := r.driver.Start(r.ctx, r.task)
		require.ErrorContains(r, err, "already running")
		r.resume()
		exit := r.wait(running)
		require.Equal(r, 9, exit.Code)
		require.Equal(r, "paused\nalone\n", r.log(false))

		ended := r.recovered()
		require.Equal(r, exit, r.wait(ended))
		require.Equal(r, running.Started(), ended.Started())
		require.NoError(r, ended.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

func TestKillingTheAgentDuringStart(t *testing.T) {
	underSupervision(t, func(r *rig) {
		r.command("sleep", "1000")
		for step, last := 1, false; !last; step++ {
			changes := r.watchState()
			kill := r.startAgent()
			for seen := 0; seen < step && !last; seen++ {
				last = changes()&(unix.IN_ATTRIB|unix.IN_ISDIR) == unix.IN_ATTRIB|unix.IN_ISDIR
			}
			kill()

			process, err := r.tryRecover()
			if !errors.Is(err, driver.ErrNotStarted) || last {
				require.NoError(r, err)
				require.Equal(r, []int{process.PID()}, r.running("sleep"))
				require.NoError(r, process.Signal(unix.SIGKILL))
				require.Equal(r, 9, r.wait(process).Signal)
				require.NoError(r, process.Destroy(r.ctx))
			}
			require.Empty(r, r.running("sleep"))
			require.Empty(r, r.running("berth-"))
			r.requireNothingLeft()
		}
	})
}

// watchState returns a function that waits for the next change in the state directory.
func (r *rig) watchState() (next func() uint32) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	require.NoError(r, err)
	events := os.NewFile(uintptr(fd), "inotify")
	r.Cleanup(func() { require.NoError(r, events.Close()) })
	_, err = unix.InotifyAddWatch(fd, string(r.task.StateDir), unix.IN_CREATE|unix.IN_CLOSE_WRITE|unix.IN_ATTRIB)
	require.NoError(r, err)
	buffered := bufio.NewReader(events)
	return func() uint32 {
		var event unix.InotifyEvent
		require.NoError(r, binary.Read(buffered, binary.NativeEndian, &event))
		_, err := buffered.Discard(int(event.Len))
		require.NoError(r, err)
		return event.Mask
	}
}

func TestKillingTheSupervisorKillsTheTask(t *testing.T) {
	underSupervision(t, func(r *rig) {
		r.task.Config.HostPID = true
		r.task.User = "nobody"
		r.script(daemonize + "pause")
		kill := r.startAgent()
		r.awaitOutput("paused\n")
		kill()
		main := r.running("sh -c pause")
		require.Len(r, main, 1)
		require.NotEmpty(r, r.running(daemon))

		require.NoError(r, unix.Kill(r.supervisor(), unix.SIGKILL))
		r.awaitDeath(main[0])
		process := r.recovered()
		require.True(r, r.wait(process).Lost)
		require.Empty(r, r.running(daemon))
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

func TestTheSupervisorShrugsOffOtherSignals(t *testing.T) {
	underSupervision(t, func(r *rig) {
		process := r.startPaused("pause")
		for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP} {
			require.NoError(r, unix.Kill(r.supervisor(), signal))
		}
		r.resume()
		require.Equal(r, "paused\n", r.finish(process))
	})
}

// After a reboot the state directory describes a running task, and its PID is another's.
func TestRecoveryTrustsNoPID(t *testing.T) {
	underSupervision(t, func(r *rig) {
		stranger := r.startPaused("pause")
		rebooted := newRig(r.T, r.name)
		rebooted.task.ID = "4567-main"
		record := fmt.Sprintf(`{"PID":%d}`, stranger.PID())
		for _, content := range []string{record, record[:3]} {
			r.write(filepath.Join(string(rebooted.task.StateDir), "run.json"), content)
			require.NoError(r, unix.Mkfifo(filepath.Join(string(rebooted.task.StateDir), "alive"), 0o600))
			process := rebooted.recovered()
			require.NoError(r, process.Signal(unix.SIGKILL))
			require.True(r, r.wait(process).Lost)
			require.NoError(r, process.Destroy(r.ctx))
			rebooted.requireNothingLeft()
		}
		r.resume()
		r.finish(stranger)
	})
}

func TestACancelledStartLeavesNothing(t *testing.T) {
	underSupervision(t, func(r *rig) {
		r.command("sleep", "1000")
		// The launcher may win the race, but not every time.
		for cancelled := false; !cancelled; {
			changes := r.watchState()
			ctx, cancel := context.WithCancel(r.ctx)
			var starting sync.WaitGroup
			var process driver.Process
			var err error
			starting.Go(func() { process, err = r.driver.Start(ctx, r.task) })
			const changesBeforeTheLaunch = 6
			for range changesBeforeTheLaunch {
				changes()
			}
			cancel()
			starting.Wait()
			if cancelled = errors.Is(err, context.Canceled); !cancelled {
				require.NoError(r, err)
				require.NoError(r, process.Destroy(r.ctx))
			}
			require.Empty(r, r.running("sleep"))
			r.requireNothingLeft()
		}
	})
}
