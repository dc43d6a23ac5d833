package driver_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/driver/tasklog"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/sandbox"
)

// patience bounds a wait that only a failing test sits out.
const patience = 2 * time.Minute

// drivers are held to the contract. Each call gives a new one, as after a restart.
var drivers = map[model.DriverName]func() driver.Driver{
	model.Exec: func() driver.Driver {
		return exec.New(exec.Config{AllowPrivileged: true, AllowCaps: []string{"all"}, Volumes: true})
	},
	model.RawExec: func() driver.Driver { return rawexec.New(rawexec.Config{Enabled: true}) },
	model.Docker: func() driver.Driver {
		return docker.New(docker.Config{AllowPrivileged: true, AllowCaps: []string{"all"}, Volumes: true})
	},
	model.Containerd: func() driver.Driver {
		return containerd.New(containerd.Config{AllowPrivileged: true, AllowCaps: []string{"all"}, Volumes: true})
	},
}

// rig is one task under one driver, laid out as a node would.
type rig struct {
	*testing.T
	ctx    context.Context
	name   model.DriverName
	driver driver.Driver
	task   *driver.Task
	// engines is nil under a driver that runs no images.
	engines *engines.Engines
}

// under runs a test in a sandbox whose mounts are all shared, as under systemd.
func under(t *testing.T, name model.DriverName, test func(r *rig), tools ...string) {
	t.Helper()
	if name == model.Containerd {
		tools = append(tools, engines.ContainerdTools...)
	}
	if name == model.Docker {
		tools = append(tools, engines.Tools...)
	}
	if !sandbox.Enter(t, tools...) {
		return
	}
	require.NoError(t, unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, ""))
	r := newRig(t, name)
	if name == model.Containerd {
		r.engines = engines.StartContainerd(t)
		r.engines.Load(engines.Image{})
	}
	if name == model.Docker {
		r.engines = engines.Start(t)
		r.engines.Load(engines.Image{})
	}
	test(r)
}

func underEach(t *testing.T, test func(r *rig), names ...model.DriverName) {
	t.Helper()
	for _, name := range names {
		t.Run(string(name), func(t *testing.T) { under(t, name, test) })
	}
}

func underEveryDriver(t *testing.T, test func(r *rig)) {
	t.Helper()
	underEach(t, test, slices.Sorted(maps.Keys(drivers))...)
}

// underSupervision is for the drivers whose tasks have a supervisor as their parent.
func underSupervision(t *testing.T, test func(r *rig)) {
	t.Helper()
	underEach(t, test, model.Exec, model.RawExec)
}

// underIsolation is for the drivers that give a task a file system view of its own.
func underIsolation(t *testing.T, test func(r *rig)) {
	t.Helper()
	underEach(t, test, model.Exec, model.Containerd, model.Docker)
}

func underExec(t *testing.T, test func(r *rig), tools ...string) {
	t.Helper()
	under(t, model.Exec, test, tools...)
}

func newRig(t *testing.T, name model.DriverName) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, name: name, driver: drivers[name]()}
	r.task = &driver.Task{
		ID: "0123-main", Name: "main",
		Dir: model.HostPath(r.dir()), StateDir: model.HostPath(r.dir()), LogDir: model.HostPath(r.dir()),
		Logs:      model.LogPolicy{MaxFiles: 3, FileBytes: 1 << 20},
		Resources: model.Resources{CPUMHz: 500, MemoryMiB: 64},
		Progress:  func(string) {},
	}
	if name == model.Containerd || name == model.Docker {
		r.task.Config.Container = &model.ContainerConfig{Image: engines.Busybox}
	}
	require.NoError(t, os.Mkdir(r.local(""), 0o777))
	require.NoError(t, os.Chmod(r.local(""), 0o777))
	require.NoError(t, unix.Mkfifo(r.local("gate"), 0o644))
	if r.driver.Isolated() {
		r.task.Mounts = []driver.Mount{{Source: model.HostPath(r.local("")), Target: "/local"}}
	}
	return r
}

// privileges are the values of `privileged` that can be tried. Docker starts a privileged
// container only where root holds every capability.
func (r *rig) privileges() []bool {
	if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0); r.name == model.Docker && held == 0 {
		return []bool{false}
	}
	return []bool{false, true}
}

// privilege makes the task privileged or, where it cannot be, lets it mount.
func (r *rig) privilege() {
	r.task.Config.Privileged, r.task.Config.CapAdd = slices.Contains(r.privileges(), true), []string{"sys_admin"}
}

// dir returns a new directory that anyone may write to.
func (r *rig) dir() string {
	dir := sandbox.Dir(r.T)
	require.NoError(r, os.Chmod(dir, 0o777))
	return dir
}

// local is the host's name for what a script calls local/NAME.
func (r *rig) local(name string) string { return filepath.Join(string(r.task.Dir), "local", name) }

func (r *rig) write(path, content string) {
	require.NoError(r, os.WriteFile(path, []byte(content), 0o755))
}

func (r *rig) read(path string) string {
	content, err := os.ReadFile(path)
	require.NoError(r, err)
	return string(content)
}

func (r *rig) command(command string, args ...string) {
	r.task.Config.Command, r.task.Config.Args = command, args
}

// script makes the task a shell script, in which `pause` prints "paused" and waits for resume.
func (r *rig) script(script string) {
	r.command("sh", "-c", "pause() { echo paused; read -r _ < local/gate; }; "+script)
}

func (r *rig) resume() { r.write(r.local("gate"), "\n") }

func (r *rig) start() driver.Process {
	r.Helper()
	process, err := r.driver.Start(r.ctx, r.task)
	require.NoError(r, err)
	return process
}

// startPaused starts a script and waits until it pauses.
func (r *rig) startPaused(script string) driver.Process {
	r.Helper()
	r.script(script)
	process := r.start()
	r.awaitOutput("paused\n")
	return process
}

func (r *rig) wait(process driver.Process) model.Exit {
	r.Helper()
	exit, err := process.Wait(r.ctx)
	require.NoError(r, err)
	return exit
}

// finish waits for success, and returns the run's output in place of its logs.
func (r *rig) finish(process driver.Process) string {
	r.Helper()
	exit, stdout := r.wait(process), r.log(false)
	require.True(r, exit.Success(), "%s\n%s%s", exit, stdout, r.log(true))
	require.NoError(r, process.Destroy(r.ctx))
	r.task.LogDir = model.HostPath(r.dir())
	return stdout
}

// output runs a script that must succeed.
func (r *rig) output(script string) string {
	r.Helper()
	r.script(script)
	return r.finish(r.start())
}

// refusal returns the error of a start that must fail and leave nothing.
func (r *rig) refusal() error {
	r.Helper()
	_, err := r.driver.Start(r.ctx, r.task)
	require.Error(r, err)
	r.requireNothingLeft()
	return err
}

func (r *rig) log(stderr bool) string {
	var log strings.Builder
	request := tasklog.Request{Dir: r.task.LogDir, Task: r.task.Name, Stderr: stderr}
	require.NoError(r, tasklog.Read(r.ctx, request, func(_ string, _ int64, data []byte) error {
		_, err := log.Write(data)
		return err
	}))
	return log.String()
}

func (r *rig) awaitOutput(text string) {
	r.Helper()
	var log strings.Builder
	seen := errors.New("seen")
	request := tasklog.Request{Dir: r.task.LogDir, Task: r.task.Name, Follow: make(chan struct{})}
	err := tasklog.Read(r.ctx, request, func(_ string, _ int64, data []byte) error {
		if log.Write(data); strings.Contains(log.String(), text) {
			return seen
		}
		return nil
	})
	if !errors.Is(err, seen) {
		r.Fatalf("waiting for %q: %v\n%s", text, err, log.String())
	}
}

func (r *rig) requireNothingLeft() {
	r.Helper()
	require.Empty(r, r.names(string(r.task.StateDir)))
	group, err := cgroup.For(r.task)
	require.NoError(r, err)
	for _, dir := range group.Dirs {
		left, err := filepath.Glob(filepath.Join(filepath.Dir(dir), "berth-"+r.task.ID+"-*"))
		require.NoError(r, err)
		require.Empty(r, left)
	}
	_, err = r.driver.Recover(r.ctx, r.task)
	require.ErrorIs(r, err, driver.ErrNotStarted)
	if r.name == model.Docker {
		dockerRig{r}.requireEmptyEngine()
	} else if r.engines != nil {
		require.Empty(r, r.engines.Ctr("containers", "list", "--quiet"))
		require.Empty(r, r.engines.Ctr("leases", "list", "--quiet"))
		require.NotRegexp(r, "Active|View", r.engines.Ctr("snapshots", "list"))
		require.NotContains(r, r.read("/proc/self/mountinfo"), r.task.ID)
		require.Empty(r, r.running("berth-log"))
	}
}

func (r *rig) names(dir string) []string {
	names, err := fs.Glob(os.DirFS(dir), "*")
	require.NoError(r, err)
	return names
}

// running returns the sandbox's live processes whose command line starts with prefix.
func (r *rig) running(prefix string) []int {
	var pids []int
	for _, name := range r.names("/proc") {
		pid, err := strconv.Atoi(name)
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if err == nil && strings.HasPrefix(strings.ReplaceAll(string(line), "\x00", " "), prefix) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (r *rig) supervisor() int {
	pids := r.running("berth-task ")
	require.Len(r, pids, 1)
	return pids[0]
}

// awaitDeath waits for a process that need not be a child.
func (r *rig) awaitDeath(pid int) {
	fd, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return
	}
	require.NoError(r, err)
	defer unix.Close(fd)
	ready := 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(patience.Milliseconds()))
	}
	require.Equal(r, 1, ready, "process %d lives on", pid)
}

// mountTmpfs mounts a new file system on dir, holding a file named marker.
func (r *rig) mountTmpfs(dir, options string) string {
	require.NoError(r, os.MkdirAll(dir, 0o755))
	require.NoError(r, unix.Mount("tmpfs", dir, "tmpfs", 0, options))
	r.write(filepath.Join(dir, "marker"), "marked\n")
	return dir
}
