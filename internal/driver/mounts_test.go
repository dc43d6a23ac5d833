package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

func (r *rig) addVolume(source string, target model.TaskPath, propagation model.Propagation) {
	r.task.Mounts = append(r.task.Mounts, driver.Mount{Source: model.HostPath(source), Target: target, Propagation: propagation})
}

func TestMountsGoAnywhereAndChangeNothingOnTheHost(t *testing.T) {
	underExec(t, func(r *rig) {
		r.mountTmpfs("/usr/local", "mode=755")
		volume := r.mountTmpfs(r.dir(), "")
		script := "cat /usr/local/marker /etc/berth-test.conf; "
		want := "marked\nmarked\n"
		for _, target := range []model.TaskPath{
			"/mnt/backups/inner", "/mnt/backups", "/var/lib/x", "/usr/share/berth-test/data", "/usr/berth-test",
			"/usr/local/deep/er", "/lib/berth-test", "/etc/berth-test", "/usr/include", "/local/volume", "/dev/volume",
		} {
			r.addVolume(volume, target, model.Private)
			script += fmt.Sprintf("cat %s/marker && touch %[1]s/written || exit; ", target)
			want += "marked\n"
		}
		r.task.Config.Mounts = []model.ConfigMount{{Source: filepath.Join(volume, "marker"), Target: "/etc/berth-test.conf"}}
		r.task.User = "root"
		for _, dir := range []string{"/etc", "/usr", "/usr/share", "/usr/local", "/usr/lib"} {
			script += can("test -w " + dir)
			want += "no\n"
		}
		mounts := r.read("/proc/self/mountinfo")
		for _, r.task.Config.Privileged = range []bool{false, true} {
			require.Equal(r, want, r.output(script))
		}

		require.Equal(r, mounts, r.read("/proc/self/mountinfo"))
		for _, path := range []string{
			"/usr/share/berth-test", "/usr/berth-test", "/usr/local/deep", "/lib/berth-test", "/etc/berth-test",
			"/etc/berth-test.conf", "/dev/volume",
		} {
			_, err := os.Lstat(path)
			require.ErrorIs(r, err, os.ErrNotExist)
		}
	})
}

func TestACommandCanBeAMountedFile(t *testing.T) {
	underIsolation(t, func(r *rig) {
		r.privilege()
		program := filepath.Join(r.dir(), "program")
		r.write(program, "#!/bin/sh\necho $1\n")
		r.task.Config.Mounts = []model.ConfigMount{{Source: program, Target: "/usr/local/bin/berth-echo", ReadOnly: true}}
		r.command("berth-echo", "hello")
		require.Equal(r, "hello\n", r.finish(r.start()))
	})
}

func TestReadOnlyIsRecursive(t *testing.T) {
	underIsolation(t, func(r *rig) {
		volume := r.mountTmpfs(r.dir(), "")
		r.mountTmpfs(filepath.Join(volume, "sub"), "")
		r.addVolume(volume, "/data", model.HostToTask)
		script := can("touch /data/new") + can("touch /data/sub/new") + can("cat /data/sub/marker")
		require.Equal(r, "yes\nyes\nyes\n", r.output(script))
		r.task.Mounts[1].ReadOnly = true
		require.Equal(r, "no\nno\nyes\n", r.output(script))
		r.write(filepath.Join(volume, "sub", "host"), "the host can still write")
	})
}

func TestTmpfs(t *testing.T) {
	underIsolation(t, func(r *rig) {
		r.task.User = "nobody"
		r.task.Config.Mounts = []model.ConfigMount{
			{Tmpfs: true, Target: "/scratch", TmpfsBytes: 8192},
			{Tmpfs: true, Target: "/closed", TmpfsMode: 0o700},
		}
		script := can("head -c 8192 /dev/zero > /scratch/a") + can("echo > /scratch/b") + can("ls /closed")
		require.Equal(r, "yes\nno\nno\n", r.output(script))
	})
}

func TestPropagation(t *testing.T) {
	underIsolation(t, func(r *rig) {
		r.task.User, r.task.Config.CapAdd = "root", []string{"sys_admin"}
		volumes := map[model.Propagation]string{}
		script := "pause; "
		for _, mode := range []model.Propagation{model.Private, model.HostToTask, model.Bidirectional} {
			volumes[mode] = r.mountTmpfs(r.dir(), "")
			r.addVolume(volumes[mode], model.TaskPath("/mnt/"+mode), mode)
			script += fmt.Sprintf("cd /mnt/%s; mkdir up; mount -t tmpfs up up && touch up/marker || exit; ", mode) + can("cat down/marker")
		}
		process := r.startPaused(script)
		for _, volume := range volumes {
			r.mountTmpfs(filepath.Join(volume, "down"), "")
		}
		r.resume()
		require.Equal(r, "paused\nno\nyes\nyes\n", r.finish(process))
		require.NoFileExists(r, filepath.Join(volumes[model.Private], "up", "marker"))
		require.NoFileExists(r, filepath.Join(volumes[model.HostToTask], "up", "marker"))
		require.FileExists(r, filepath.Join(volumes[model.Bidirectional], "up", "marker"))
	})
}

func TestTheHostsRootCanBeSharedWithoutLeaks(t *testing.T) {
	underIsolation(t, func(r *rig) {
		dir := r.dir()
		r.privilege()
		r.task.Config.Mounts = []model.ConfigMount{{Source: "/", Target: "/host", Propagation: model.Bidirectional}}
		r.addVolume(r.dir(), "/etc/berth-test", model.Private)
		before := r.read("/proc/self/mountinfo")
		process := r.startPaused(fmt.Sprintf("pause; chroot /host mount -t tmpfs up %s && touch /host/%[1]s/marker", dir))
		enginesRoot := regexp.MustCompile(`(?m)^.* (/run/containerd/\S+/rootfs|\S+/merged|/run/docker/netns/\S+) .* - (overlay|nsfs) .*\n`)
		require.Equal(r, before, enginesRoot.ReplaceAllString(r.read("/proc/self/mountinfo"), ""))
		r.resume()
		r.finish(process)
		require.FileExists(r, filepath.Join(dir, "marker"))
		require.NoError(r, unix.Unmount(dir, 0))
		require.Equal(r, before, r.read("/proc/self/mountinfo"))

		r.addVolume(r.dir(), "/host/mnt", model.Private)
		require.ErrorContains(r, r.refusal(), "beneath the bidirectional mount at /host")
	})
}

func TestPropagationNeedsASharedSource(t *testing.T) {
	underIsolation(t, func(r *rig) {
		require.NoError(r, unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""))
		volume := r.mountTmpfs(r.dir(), "")
		r.task.User = "nobody"
		r.command("true")
		for _, mode := range []model.Propagation{model.HostToTask, model.Bidirectional} {
			r.task.Config.Mounts = []model.ConfigMount{{Source: volume, Target: "/data", Propagation: mode}}
			require.ErrorContains(r, r.refusal(), "mount --make-rshared "+volume)
		}
		require.NoError(r, unix.Mount("", volume, "", unix.MS_SHARED, ""))
		require.Equal(r, "nobody\n", r.output("touch /data/new && id -un"))
	})
}

func TestOtherMountsAreNotPinned(t *testing.T) {
	underIsolation(t, func(r *rig) {
		own, other := r.dir(), r.dir()
		require.NoError(r, unix.Mount("own-volume", own, "tmpfs", 0, ""))
		require.NoError(r, unix.Mount("other-volume", other, "tmpfs", 0, ""))
		r.addVolume(own, "/data", model.Bidirectional)
		mounts := r.output("cat /proc/self/mountinfo")
		require.Contains(r, mounts, "own-volume")
		require.NotContains(r, mounts, "other-volume")
	})
}

func TestPlantedLinksLeadNowhere(t *testing.T) {
	underIsolation(t, func(r *rig) {
		outside := r.dir()
		r.write(r.local("file"), "inside\n")
		require.NoError(r, os.Symlink("file", r.local("in")))
		require.NoError(r, os.Symlink(outside, r.local("out")))

		r.task.Config.Mounts = []model.ConfigMount{{Source: "local/in", Target: "/data"}}
		require.Equal(r, "inside\n", r.output("cat /data"))
		r.task.Config.Mounts[0].Source = "local/out"
		require.ErrorContains(r, r.refusal(), "symbolic link")

		r.task.Config.Mounts = []model.ConfigMount{{Source: "local/file", Target: "/local/out/new"}}
		require.Equal(r, "inside\n", r.output("cat /local/out/new"))
		require.Empty(r, r.names(outside))
	})
}
