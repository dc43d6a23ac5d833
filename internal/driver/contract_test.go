package driver_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/model"
)

func TestARunIsRecordedAndThenDestroyed(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		require.True(r, r.driver.Info(r.ctx).Healthy)
		r.task.Env = map[string]string{"GREETING": "hello there"}
		before := time.Now()
		process := r.startPaused(`echo "$GREETING"; echo oops > /proc/self/fd/2; pause; exit 7`)
		require.Equal(r, []int{process.PID()}, r.running("sh -c pause"))
		require.WithinRange(r, process.Started(), before, time.Now())

		cancelled, cancel := context.WithCancel(r.ctx)
		cancel()
		_, err := process.Wait(cancelled)
		require.ErrorIs(r, err, context.Canceled)

		r.resume()
		exit := r.wait(process)
		require.Equal(r, model.Exit{Code: 7, At: exit.At}, exit)
		require.WithinRange(r, exit.At, process.Started(), time.Now())
		require.NoError(r, process.Signal(unix.SIGTERM))
		require.NoError(r, process.Destroy(r.ctx))
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
		require.Equal(r, "hello there\npaused\n", r.log(false))
		require.Equal(r, "oops\n", r.log(true))
	})
}

func TestCommandsAreFound(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.write(r.local("run.sh"), "#!/bin/sh\nbasename $(pwd)\n")
		r.task.Config.WorkDir = "local"
		r.command("local/run.sh")
		if r.engines != nil {
			r.command("./run.sh") // In an image, a path starts at the working directory.
		}
		require.Equal(r, "local\n", r.finish(r.start()))
		r.command("/bin/echo", "absolute")
		require.Equal(r, "absolute\n", r.finish(r.start()))
	})
}

func TestAFailedStartLeavesNothing(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.write(r.local("garbage"), "not a program")
		r.write(r.local("orphan"), "#!/no/such/shell\n")
		commands := []string{"no-such-command", "/no/such/command"}
		if r.engines == nil {
			// An engine reports these only as an exit.
			commands = append(commands, "local/garbage", "local/orphan")
		}
		for _, command := range commands {
			r.command(command)
			require.ErrorContains(r, r.refusal(), command)
		}
		require.Equal(r, "fine\n", r.output("echo fine"))
	})
}

func TestATaskRunsAsItsUser(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.task.User = "1234:5678"
		user, err := r.driver.Prepare(r.ctx, r.task)
		require.NoError(r, err)
		require.Equal(r, driver.User{UID: 1234, GID: 5678}, user)
		require.Equal(r, "1234\n5678\n", r.output("id -u; id -G > /proc/self/fd/1"))

		r.task.User = "no-such-user"
		_, err = r.driver.Prepare(r.ctx, r.task)
		require.ErrorContains(r, err, "no-such-user")
	})
}

func TestSignalsActAsOnAnOrdinaryProcess(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		// An agent that is started in the background inherits this.
		signal.Ignore(unix.SIGINT)
		for _, fatal := range []unix.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGKILL} {
			r.command("sleep", "1000")
			process := r.start()
			require.NoError(r, process.Signal(unix.SIGWINCH))
			require.NoError(r, process.Signal(fatal))
			exit := r.wait(process)
			require.Equal(r, model.Exit{Code: 128 + int(fatal), Signal: int(fatal), At: exit.At}, exit)
			require.NoError(r, process.Destroy(r.ctx))
		}

		process := r.startPaused(`trap "" HUP; trap "exit 3" TERM; sleep 1000 & echo paused; while :; do :; done`)
		require.NoError(r, process.Signal(unix.SIGHUP))
		require.NoError(r, process.Signal(unix.SIGTERM))
		require.Equal(r, 3, r.wait(process).Code)
	})
}

// daemonize leaves a process in a session of its own, and goes on once that runs.
const daemonize = `mkfifo local/up; (setsid sh -c 'echo > local/up; while :; do sleep 1000; done' daemon &); read -r _ < local/up; `

const daemon = "sh -c echo > local/up"

func TestTheEndOfTheMainProcessEndsTheRest(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.task.Config.HostPID = true
		process := r.startPaused(daemonize + "pause")
		require.NotEmpty(r, r.running(daemon))
		r.resume()
		require.True(r, r.wait(process).Success())
		require.Empty(r, r.running(daemon))
		require.Empty(r, r.running("sleep"))
	})
}

func TestTheMemoryLimitIsEnforced(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.task.Resources.MemoryMiB = 64
		r.command("dd", "if=/dev/zero", "of=/dev/null", "bs=4M", "count=1")
		r.finish(r.start())
		running := r.startPaused("pause; exec dd if=/dev/zero of=/dev/null bs=256M count=1")
		r.resume()
		exit := r.wait(running)
		require.Equal(r, model.Exit{Code: 137, Signal: 9, OOMKilled: true, At: exit.At}, exit)
		require.NoError(r, running.Destroy(r.ctx))

		r.command("dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1")
		exit = r.wait(r.start())
		require.Equal(r, []int{137, 9}, []int{exit.Code, exit.Signal})
		// On cgroup v2, Docker starts to watch memory only after it has started the task.
		_, underDocker := r.driver.(*docker.Driver)
		require.True(r, exit.OOMKilled || underDocker && cgroups.IsCgroup2UnifiedMode())
	})
}

func TestMemoryMaxIsTheLimitAndMemoryAReservation(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.task.Resources.MemoryMiB, r.task.Resources.MemoryMaxMiB = 16, 96
		process := r.startPaused("dd if=/dev/zero of=/dev/null bs=48M count=1 && pause; exec dd if=/dev/zero of=/dev/null bs=256M count=1")
		group, err := cgroup.Of(process.PID())
		require.NoError(r, err)
		dir, file := group.Dirs["memory"], "memory.soft_limit_in_bytes"
		if dir == "" {
			dir, file = group.Dirs[""], "memory.low"
		}
		// Recent kernels accept a soft limit on cgroup v1, and forget it.
		reserved := r.read(filepath.Join(dir, file))
		r.write(filepath.Join(dir, file), fmt.Sprint(16<<20))
		require.Equal(r, r.read(filepath.Join(dir, file)), reserved)
		r.resume()
		require.True(r, r.wait(process).OOMKilled)
	})
}

func TestTheCPUWeightFollowsTheResources(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.task.Resources.CPUMHz = 2
		process := r.startPaused("pause")
		group, err := cgroup.Of(process.PID())
		require.NoError(r, err)
		dir, file, lowest := group.Dirs["cpu"], "cpu.shares", "2\n"
		if dir == "" {
			dir, file, lowest = group.Dirs[""], "cpu.weight", "1\n"
		}
		require.Equal(r, lowest, r.read(filepath.Join(dir, file)))
		require.Equal(r, fmt.Sprintln(process.PID()), r.read(filepath.Join(dir, "cgroup.procs")))
	})
}

func TestUsageCoversEveryProcessOfTheTask(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		const held = 24 << 20
		// dd keeps its buffer for as long as the pipe is not emptied.
		process := r.startPaused(fmt.Sprintf(
			`pause; dd if=/dev/zero bs=%d count=1 | { head -c1 > /dev/null; echo holding; read -r _ < local/never; }`, held))
		require.NoError(r, unix.Mkfifo(r.local("never"), 0o644))
		idle, err := process.Usage(r.ctx)
		require.NoError(r, err)
		r.resume()
		r.awaitOutput("holding\n")
		busy, err := process.Usage(r.ctx)
		require.NoError(r, err)

		require.Less(r, idle.MemoryBytes, int64(held))
		require.GreaterOrEqual(r, busy.MemoryBytes, int64(held))
		require.Greater(r, busy.CPUTime, idle.CPUTime+time.Millisecond)
		require.Less(r, busy.CPUTime, patience)
		require.WithinRange(r, busy.At, idle.At, time.Now())
		recovered, err := r.recovered().Usage(r.ctx)
		require.NoError(r, err)
		require.GreaterOrEqual(r, recovered.MemoryBytes, int64(held))
	})
}

func TestATaskJoinsItsGroupsNetwork(t *testing.T) {
	underEach(t, func(r *rig) {
		holder := exec.CommandContext(r.ctx, "sleep", "1000")
		holder.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
		require.NoError(r, holder.Start())
		namespace := fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid)
		groups, err := os.Readlink(namespace)
		require.NoError(r, err)

		const script = "readlink /proc/self/ns/net"
		require.NotEqual(r, groups+"\n", r.output(script))
		r.task.Network.Namespace = model.HostPath(namespace)
		require.Equal(r, groups+"\n", r.output(script))
		r.task.Network.Namespace = "/no/such/namespace"
		require.ErrorContains(r, r.refusal(), "/no/such/namespace")
	}, model.Exec, model.RawExec, model.Containerd) // Docker joins only a namespace of its own making.
}

func TestLogsRotateAndContinueAcrossRestarts(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		r.task.Logs = model.LogPolicy{MaxFiles: 2, FileBytes: 4}
		for _, text := range []string{"aaaabbbbcc", "CCdd"} {
			r.command("printf", text)
			process := r.start()
			r.wait(process)
			require.NoError(r, process.Destroy(r.ctx))
		}
		require.Equal(r, []string{"main.stderr.0", "main.stdout.2", "main.stdout.3"}, r.names(string(r.task.LogDir)))
		require.Equal(r, "ccCCdd", r.log(false))
	})
}

func TestDisabledLogsWriteNothing(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		require.Equal(r, "heard\n", r.output("echo heard"))
		r.task.Logs.Disabled = true
		require.True(r, r.wait(r.start()).Success())
		require.Empty(r, r.names(string(r.task.LogDir)))
	})
}

func TestAFullDiskCostsOnlyOutput(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		disk := r.mountTmpfs(r.dir(), "size=128k")
		r.task.LogDir, r.task.StateDir = model.HostPath(disk), model.HostPath(filepath.Join(disk, "state"))
		require.NoError(r, os.Mkdir(string(r.task.StateDir), 0o700))
		r.script("head -c 900000 /dev/zero && exit 5")
		require.Equal(r, 5, r.wait(r.start()).Code)
		require.ErrorIs(r, os.WriteFile(filepath.Join(disk, "more"), []byte("x"), 0o600), unix.ENOSPC)
	})
}

func TestALogIsNotWrittenThroughALink(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		other := filepath.Join(r.dir(), "other")
		r.write(other, "")
		require.NoError(r, os.Symlink(other, filepath.Join(string(r.task.LogDir), "main.stdout.0")))
		r.script("echo out; echo err >&2")
		r.wait(r.start())
		require.Equal(r, "err\n", r.log(true))
		require.Empty(r, r.read(other))
	})
}

func TestNothingIsInheritedFromTheAgent(t *testing.T) {
	underSupervision(t, func(r *rig) {
		busy := r.mountTmpfs(r.dir(), "")
		require.NoError(r, unix.Chdir(busy))
		r.Setenv("AGENT_SECRET", "1")
		leaky, err := unix.Open(filepath.Join(busy, "marker"), unix.O_RDONLY, 0)
		require.NoError(r, err)
		process := r.startPaused("pause")

		require.NoError(r, unix.Chdir("/"))
		require.ErrorIs(r, unix.Unmount(busy, 0), unix.EBUSY)
		require.NoError(r, unix.Close(leaky))
		require.NoError(r, unix.Unmount(busy, 0))

		environment := strings.Split(r.read(fmt.Sprintf("/proc/%d/environ", process.PID())), "\x00")
		require.Len(r, environment, 3, "only HOME and PATH")
		session, err := unix.Getsid(r.supervisor())
		require.NoError(r, err)
		require.Equal(r, r.supervisor(), session)
		require.Equal(r, r.read("/proc/self/mountinfo"), r.read(fmt.Sprintf("/proc/%d/mountinfo", r.supervisor())))
	})
}
