package driver_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
)

func TestDangerIsOptInUnderContainerd(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		plain := func() *model.ContainerConfig { return &model.ContainerConfig{Image: engines.Busybox} }
		withDevice := plain()
		withDevice.Devices = []model.ConfigDevice{{Source: "/dev/zero"}}
		for _, c := range []struct {
			setting          string
			config           model.TaskConfig
			forbids, permits containerd.Config
		}{
			{setting: "enabled = true", config: model.TaskConfig{Container: plain()}, forbids: containerd.Config{Disabled: true}},
			{setting: "allow_privileged", config: model.TaskConfig{Container: plain(), Privileged: true}, permits: containerd.Config{AllowPrivileged: true}},
			{setting: "allow_caps", config: model.TaskConfig{Container: plain(), CapAdd: []string{"CAP_SYS_ADMIN"}}, permits: containerd.Config{AllowCaps: []string{"sys_admin"}}},
			{setting: "volumes { enabled", config: model.TaskConfig{Container: plain(), Mounts: []model.ConfigMount{{Source: r.dir(), Target: "/x"}}}, permits: containerd.Config{Volumes: true}},
			{setting: "volumes { enabled", config: model.TaskConfig{Container: withDevice}, permits: containerd.Config{Volumes: true}},
		} {
			r.task.Config, r.driver = c.config, containerd.New(c.forbids)
			_, err := r.driver.Prepare(r.ctx, r.task)
			require.ErrorIs(r, err, driver.ErrForbidden)
			require.ErrorContains(r, err, c.setting)
			require.ErrorIs(r, r.refusal(), driver.ErrForbidden)
			r.driver = containerd.New(c.permits)
			require.Equal(r, "ran\n", r.output("echo ran"))
		}
	})
}

func TestContainerdGrantsCapabilities(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		const script = `grep CapEff /proc/self/status | cut -f2`
		require.Equal(r, "00000000a80405fb\n", r.output(script))
		r.task.Config.CapAdd, r.task.Config.CapDrop = []string{"CAP_SYS_ADMIN"}, []string{"ALL"}
		require.Equal(r, "0000000000200000\n", r.output(script))
		r.task.Config.CapDrop, r.task.Config.Privileged = nil, true
		held := regexp.MustCompile(`CapEff:\t(\w+\n)`).FindStringSubmatch(r.read("/proc/self/status"))[1]
		require.Equal(r, held, r.output(script))
	})
}

func TestContainerdOptionsTakeEffect(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		require.NoError(r, unix.Mount(filepath.Join(r.mountTmpfs(r.dir(), ""), "marker"), "/etc/resolv.conf", "", unix.MS_BIND, ""))
		r.write(r.local("profile.json"), `{"defaultAction":"SCMP_ACT_ALLOW","syscalls":[{"names":["mkdir","mkdirat"],"action":"SCMP_ACT_ERRNO"}]}`)
		shares := func(kind string) string {
			own, err := os.Readlink("/proc/self/ns/" + kind)
			require.NoError(r, err)
			return "test $(readlink /proc/self/ns/" + kind + ") = '" + own + "'"
		}
		// Each check fails without its option, and succeeds with it.
		checks := []string{
			shares("net"), shares("pid"),
			`test $(hostname) = berth-test -a $(cat /etc/hostname) = berth-test && grep berth-test /etc/hosts`,
			`grep -E '^2001:db8::1\s+db$' /etc/hosts`,
			`! grep marked /etc/resolv.conf`,
			`! touch /new`,
			`grep '/dev/shm .*size=2048k' /proc/mounts`,
			`test $(cat /proc/sys/kernel/shmmni) = 1234`,
			`cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max | grep -x 77`,
			`head -c1 /dev/zero2`,
			`grep -E '^Seccomp:\s+2' /proc/self/status`,
		}
		var script string
		for _, check := range checks {
			script += can(check)
		}
		require.Regexp(r, `^(no\n){11}$`, r.output(script))
		r.task.Config.HostPID = true
		*r.container() = model.ContainerConfig{
			Image: engines.Busybox, NetworkMode: "host", Hostname: "berth-test", ExtraHosts: []string{"db:2001:db8::1"}, NoHostDNS: true,
			ReadOnlyRoot: true, ShmBytes: 2 << 20, Sysctl: map[string]string{"kernel.shmmni": "1234"}, PIDsLimit: 77,
			Devices: []model.ConfigDevice{{Source: "/dev/zero", Target: "/dev/zero2"}}, Seccomp: true,
		}
		require.Regexp(r, `^(yes\n){11}$`, r.output(script))

		require.Equal(r, "yes\n", r.output(can("mkdir /local/a")))
		r.container().SeccompProfile = "local/profile.json"
		require.Equal(r, "no\n", r.output(can("mkdir /local/b")))
	})
}

func TestAContainersOwnNetworkHasOnlyLoopback(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		require.Equal(r, "lo\n", r.output(`ip -o link | grep '[<,]UP' | cut -d: -f2 | tr -d ' '`))
	})
}

func TestContainerdNamesABadSetting(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		r.command("true")
		for named, config := range map[string]model.ContainerConfig{
			"`extra_hosts`":     {ExtraHosts: []string{"db"}},
			"`devices`":         {Devices: []model.ConfigDevice{{Source: "/dev/no-such-device"}}},
			"`seccomp_profile`": {SeccompProfile: "local/gate"},
			"no.such.sysctl":    {Sysctl: map[string]string{"no.such.sysctl": "1"}},
		} {
			config.Image = engines.Busybox
			*r.container() = config
			require.ErrorContains(r, r.refusal(), named)
		}
		*r.container() = model.ContainerConfig{Image: engines.Busybox}
		r.finish(r.start())
		r.driver = containerd.New(containerd.Config{Runtime: "io.containerd.absent.v2"})
		require.ErrorContains(r, r.refusal(), "io.containerd.absent.v2")
	})
}

func TestContainerdMountsParentsFirst(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		inner := r.mountTmpfs(r.dir(), "")
		r.task.Mounts = append([]driver.Mount{{Source: model.HostPath(inner), Target: "/local/csi", Propagation: model.Bidirectional}}, r.task.Mounts...)
		r.addVolume(inner, "/a/b", model.Private)
		r.addVolume(r.dir(), "/a", model.Private)
		require.Equal(r, "marked\nmarked\n", r.output("cat /local/csi/marker /a/b/marker"))
	})
}

func TestAPluginUnderContainerdSeesNewDevices(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		dev := r.mountTmpfs(r.dir(), "mode=755")
		require.NoError(r, unix.Mknod(filepath.Join(dev, "null"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
		require.NoError(r, os.Mkdir(filepath.Join(dev, "shm"), 0o755))
		require.NoError(r, unix.Mount(dev, "/dev", "", unix.MS_BIND, ""))
		for want, hostDev := range map[string]bool{"yes\n": true, "no\n": false} {
			r.task.HostDev = hostDev
			process := r.startPaused("pause; " + can("test -e /dev/late"))
			r.write("/dev/late", "")
			r.resume()
			require.Equal(r, "paused\n"+want, r.finish(process))
			require.NoError(r, os.Remove("/dev/late"))
		}
	})
}

func TestADeviceOpensWhenTheStateIsOnANodevMount(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		require.NoError(r, unix.Mount("tmpfs", string(r.task.StateDir), "tmpfs", unix.MS_NODEV, "mode=700"))
		r.task.User, r.task.Devices = "app", []driver.Device{{Source: model.HostPath(r.loopDevice()), Target: "/disk"}}
		require.Equal(r, "yes\n", r.output(can("echo data > /disk")))
	})
}
