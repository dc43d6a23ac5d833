package lease

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	osexec "os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/sandbox"
)

// patience bounds a wait that only a failing test sits out.
const patience = 90 * time.Second

// rig is a node with one volume, whose only filesystems are images of the test's own.
type rig struct {
	*testing.T
	ctx                       context.Context
	dir, image, stage, target string
	keeper                    *Keeper
	scope                     Scope
}

func newRig(t *testing.T) *rig {
	require.NoError(t, unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, ""))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	dir := sandbox.Dir(t)
	r := &rig{T: t, ctx: ctx, dir: dir, image: dir + "/image", stage: dir + "/stage", target: dir + "/target"}
	r.scope = Scope{
		Handle: model.Handle{Plugin: "p", External: "v"}, Users: []model.AllocID{"user"},
		Mounts: mount.Footprint{Staging: model.HostPath(r.stage), Targets: []model.HostPath{model.HostPath(r.target)}},
	}
	r.open()
	r.renew(time.Hour, true)
	return r
}

func (r *rig) open() {
	var err error
	r.keeper, err = Open(model.HostPath(r.dir+"/lease"), slog.New(slog.NewTextHandler(r.Output(), nil)))
	require.NoError(r, err)
	r.Cleanup(r.keeper.Close)
}

func (r *rig) renew(d time.Duration, revive bool) {
	r.keeper.Renew(Now(), d, revive)
}

func (r *rig) guard() *Watch {
	watch, err := r.keeper.Guard(r.scope)
	require.NoError(r, err)
	return watch
}

// abandon leaves the watchdog to itself, with a deadline that is about to pass.
func (r *rig) abandon() {
	r.renew(tick, false)
	r.keeper.Close()
}

func (r *rig) run(command ...string) {
	out, err := osexec.CommandContext(r.ctx, command[0], command[1:]...).CombinedOutput()
	require.NoError(r, err, "%s", out)
}

func (r *rig) format(fs string) {
	r.run("truncate", "-s", map[string]string{"ext4": "32M", "xfs": "320M"}[fs], r.image)
	r.run("mkfs."+fs, "-q", r.image)
}

func (r *rig) mount() {
	r.run("mkdir", "-p", r.stage, r.target)
	r.run("mount", "-o", "loop", r.image, r.stage)
	r.run("chmod", "777", r.stage)
	r.run("mount", "--bind", r.stage, r.target)
}

// stored reports whether the text has reached the storage.
func (r *rig) stored(text string) bool {
	err := osexec.CommandContext(r.ctx, "grep", "-qaF", text, r.image).Run()
	if err != nil {
		require.EqualError(r, err, "exit status 1")
	}
	return err == nil
}

// dirty writes a new text to the volume, and does not sync it.
func (r *rig) dirty() string {
	text := rand.Text()
	require.NoError(r, os.WriteFile(filepath.Join(r.target, "dirty"), []byte(text), 0o644))
	return text
}

func (r *rig) eventually(what string, condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, patience, 10*time.Millisecond, what)
}

func (r *rig) awaitUnmounted() {
	r.eventually("the volume stays mounted", func() bool { return !r.scope.Mounts.Mounted() })
}

// awaitReleased returns once the kernel has let go of the image, and so writes no more.
func (r *rig) awaitReleased() {
	r.eventually("the image stays in use", func() bool {
		out, err := osexec.CommandContext(r.ctx, "losetup", "-j", r.image).Output()
		return err == nil && len(out) == 0
	})
}

func (r *rig) driver(name model.DriverName) driver.Driver {
	switch name {
	case model.Docker:
		engines.Start(r.T).Load(engines.Image{})
		return docker.New(docker.Config{})
	case model.Containerd:
		engines.StartContainerd(r.T).Load(engines.Image{})
		return containerd.New(containerd.Config{})
	case model.RawExec:
		return rawexec.New(rawexec.Config{Enabled: true})
	default:
		return exec.New(exec.Config{})
	}
}

// writer starts a task of the allocation whose child appends to a file of that name,
// and returns once it does.
func (r *rig) writer(d driver.Driver, id model.AllocID, source string) driver.Process {
	shared := filepath.Join(r.dir, "alloc", string(id), "alloc")
	require.NoError(r, os.MkdirAll(shared, 0o755))
	task := &driver.Task{
		ID: string(id) + "-main", Name: "main", Logs: model.LogPolicy{Disabled: true}, Progress: func(string) {},
		Dir: model.HostPath(sandbox.Dir(r.T)), StateDir: model.HostPath(sandbox.Dir(r.T)), LogDir: model.HostPath(sandbox.Dir(r.T)),
		Resources: model.Resources{CPUMHz: 500, MemoryMiB: 64},
	}
	volume := source
	if d.Isolated() {
		volume = "/data"
		task.Mounts = []driver.Mount{{Source: model.HostPath(shared), Target: "/alloc"}, {Source: model.HostPath(source), Target: "/data"}}
	}
	switch d.(type) {
	case *docker.Driver, *containerd.Driver:
		task.Config.Container = &model.ContainerConfig{Image: engines.Busybox}
	}
	// Neither a failed write nor the end of its parent stops the loop.
	task.Config.Command = "sh"
	task.Config.Args = []string{"-c", "while true; do echo x >> " + volume + "/" + string(id) + "; sleep 0.02; done & wait"}
	process, err := d.Start(r.ctx, task)
	require.NoError(r, err)
	r.awaitWrite(filepath.Join(source, string(id)))
	return process
}

func (r *rig) awaitWrite(path string) {
	before, _ := os.ReadFile(path)
	r.eventually("nothing more is written to "+path, func() bool {
		now, _ := os.ReadFile(path)
		return len(now) > len(before)
	})
}

func (r *rig) awaitKilled(process driver.Process) {
	exit, err := process.Wait(r.ctx)
	require.NoError(r, err)
	require.Equal(r, 128+int(unix.SIGKILL), exit.Code)
	require.NoError(r, process.Destroy(r.ctx))
}

// watchdogs are those of the sandbox, which has its own processes.
func watchdogs() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		line, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		if pid, err := strconv.Atoi(entry.Name()); err == nil && strings.HasPrefix(string(line), watchdogName+"\x00") {
			pids = append(pids, pid)
		}
	}
	return pids
}
