package lease

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/sandbox"
)

var tools = []string{"mkfs.ext4", "mkfs.xfs", "mount", "losetup"}

func TestWithoutAnAgentTheWriterDiesAndNoDirtyPageIsStored(t *testing.T) {
	for _, c := range []struct {
		driver model.DriverName
		fs     string
		tools  []string
	}{
		{model.Exec, "ext4", nil}, {model.Exec, "xfs", nil}, {model.RawExec, "ext4", nil},
		{model.Docker, "ext4", engines.Tools}, {model.Containerd, "xfs", engines.ContainerdTools},
	} {
		t.Run(string(c.driver)+" on "+c.fs, func(t *testing.T) {
			if !sandbox.Enter(t, append(c.tools, tools...)...) {
				return
			}
			r := newRig(t)
			d := r.driver(c.driver)
			r.format(c.fs)
			r.guard()
			r.mount()
			require.NoError(t, r.scope.Mounts.Unstoppable())
			elsewhere := sandbox.Dir(t)
			r.run("chmod", "777", elsewhere)
			bystander, writer := r.writer(d, "other-user", elsewhere), r.writer(d, "user", r.target)
			require.NoError(t, os.WriteFile(r.target+"/synced", []byte("kept"), 0o644))
			r.run("sync", "-f", r.target)

			dirty := r.dirty()
			r.abandon()
			r.awaitKilled(writer)
			r.awaitUnmounted()
			r.awaitReleased()
			require.False(t, r.stored(dirty))
			require.NoDirExists(t, r.target, "a task that starts late must find nothing to bind")
			r.awaitWrite(elsewhere + "/other-user")
			require.NoError(t, bystander.Signal(unix.SIGKILL))
			r.awaitKilled(bystander)

			r.open()
			require.NoError(t, r.keeper.Find(r.scope.Handle).End(r.ctx))
			r.mount()
			require.FileExists(t, r.target+"/synced")
		})
	}
}

func TestWithoutTheWatchdogTheWriterGoesOnAndDirtyPagesAreStored(t *testing.T) {
	if !sandbox.Enter(t, tools...) {
		return
	}
	r := newRig(t)
	r.format("ext4")
	r.guard()
	r.mount()
	writer := r.writer(r.driver(model.Exec), "user", r.target)
	dog := watchdogs()[0]
	require.NoError(t, unix.Kill(dog, unix.SIGSTOP))
	dirty := r.dirty()
	r.abandon()
	require.NoError(t, unix.Kill(dog, unix.SIGKILL))
	for late := Now().Add(5 * tick); Now() < late; {
		r.awaitWrite(r.target + "/user")
	}
	require.NoError(t, writer.Signal(unix.SIGKILL))
	r.awaitKilled(writer)
	require.NoError(t, r.scope.Mounts.Unmount())
	r.awaitReleased()
	require.True(t, r.stored(dirty))
}

func TestADirectoryIsUnmountedAndItsFilesystemLivesOn(t *testing.T) {
	if !sandbox.Enter(t, tools...) {
		return
	}
	r, host := newRig(t), sandbox.Dir(t)
	r.format("ext4")
	r.run("mount", "-o", "loop", r.image, host)
	r.run("mkdir", "-m", "777", host+"/volume", r.stage, r.target)
	r.guard()
	r.run("mount", "--bind", host+"/volume", r.stage)
	r.run("mount", "--bind", r.stage, r.target)
	writer := r.writer(r.driver(model.Exec), "user", r.target)
	r.abandon()
	r.awaitKilled(writer)
	r.awaitUnmounted()
	require.NoError(t, os.WriteFile(host+"/after", nil, 0o644))
}

func TestABusyFilesystemIsShutDownAndUnmountedWhenItCanBe(t *testing.T) {
	for _, fs := range []string{"ext4", "xfs"} {
		t.Run(fs, func(t *testing.T) {
			if !sandbox.Enter(t, tools...) {
				return
			}
			r := newRig(t)
			r.format(fs)
			watch := r.guard()
			r.mount()
			held, err := os.Create(r.stage + "/held")
			require.NoError(t, err)
			_, err = mount.VerifyFilesystem(r.ctx, model.HostPath(r.stage))
			require.NoError(t, err)

			r.renew(0, false)
			require.NoError(t, watch.Swept(r.ctx))
			_, err = held.WriteString("late")
			require.ErrorIs(t, err, unix.EIO)
			_, err = mount.VerifyFilesystem(r.ctx, model.HostPath(r.stage))
			require.ErrorContains(t, err, "cannot be used")
			_ = held.Close() // It may fail like the write.
			r.awaitUnmounted()
		})
	}
}

func TestAPluginThatIsStillMountingIsKilledOnceAndALateMountUndone(t *testing.T) {
	if !sandbox.Enter(t, tools...) {
		return
	}
	r, own := newRig(t), sandbox.Dir(t)
	d := r.driver(model.Exec)
	r.run("chmod", "777", own)
	r.format("ext4")
	plugin := r.writer(d, "plugin", own)
	r.scope.Mounter = "plugin"
	watch := r.guard()
	r.renew(0, false)
	r.awaitKilled(plugin)
	require.NoError(t, watch.Swept(r.ctx))

	r.writer(d, "plugin", own)
	r.run("mkdir", r.stage)
	r.run("mount", "-o", "loop", r.image, r.stage)
	r.awaitUnmounted()
	r.awaitWrite(own + "/plugin")

	// The paths are free for a new mount once the watch has ended.
	require.NoError(t, watch.End(r.ctx))
	r.renew(time.Hour, true)
	r.guard()
	r.mount()
	r.writer(d, "user", r.target)
}
