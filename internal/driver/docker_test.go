package driver_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/sandbox"
)

// dockerRig can also ask the engine.
type dockerRig struct{ *rig }

func underDocker(t *testing.T, test func(r dockerRig), engineFlags ...string) {
	t.Helper()
	if sandbox.Enter(t, engines.Tools...) {
		running := engines.Start(t, engineFlags...)
		running.Load(engines.Image{})
		r := newRig(t, model.Docker)
		r.engines = running
		test(dockerRig{r})
	}
}

// another returns a second task for the same driver.
func (r dockerRig) another() dockerRig {
	other := newRig(r.T, r.name)
	other.driver, other.engines = r.driver, r.engines
	return dockerRig{other}
}

func (r dockerRig) options() *model.ContainerConfig { return r.task.Config.Container }

func (r dockerRig) prepare() error {
	_, err := r.driver.Prepare(r.ctx, r.task)
	return err
}

func (r dockerRig) containers() []container.Summary {
	list, err := r.engines.Client.ContainerList(r.ctx, client.ContainerListOptions{All: true})
	require.NoError(r, err)
	return list.Items
}

func (r dockerRig) volumes() (names []string) {
	list, err := r.engines.Client.VolumeList(r.ctx, client.VolumeListOptions{})
	require.NoError(r, err)
	for _, volume := range list.Items {
		names = append(names, volume.Name)
	}
	return names
}

func (r dockerRig) requireEmptyEngine() {
	r.Helper()
	require.Empty(r, r.containers())
	require.Empty(r, r.volumes())
	require.NotRegexp(r, `/merged |/netns/[0-9a-f]{12} |`+string(r.task.StateDir)+"/", r.read("/proc/self/mountinfo"))
	require.Empty(r, r.running("berth-log"))
}

func TestDockerNamesWhatItLacks(t *testing.T) {
	absent := "unix://" + filepath.Join(t.TempDir(), "absent.sock")
	task := &driver.Task{StateDir: model.HostPath(t.TempDir()), Config: model.TaskConfig{Container: &model.ContainerConfig{Image: engines.Busybox}}}
	for reason, config := range map[string]docker.Config{
		"`enabled = true`":                      {Disabled: true, Endpoint: absent},
		absent + ": .*no such file.*`endpoint`": {Endpoint: absent},
		"unix:// address.*`endpoint`":           {Endpoint: "ssh://localhost"},
	} {
		lacking := docker.New(config)
		info := lacking.Info(t.Context())
		require.False(t, info.Healthy)
		require.Regexp(t, reason, info.Reason)
		_, err := lacking.Prepare(t.Context(), task)
		require.ErrorContains(t, err, info.Reason)
		_, err = lacking.Recover(t.Context(), task)
		require.ErrorIs(t, err, driver.ErrNotStarted)
	}
}

func TestDockerKeepsDangerOptIn(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		plain := func() *model.ContainerConfig { return &model.ContainerConfig{Image: engines.Busybox} }
		devices := &model.ContainerConfig{Image: engines.Busybox, Devices: []model.ConfigDevice{{Source: "/dev/null"}}}
		for _, c := range []struct {
			setting string
			config  model.TaskConfig
		}{
			{"allow_privileged", model.TaskConfig{Container: plain(), Privileged: true}},
			{"allow_privileged", model.TaskConfig{Container: plain(), HostPID: true}},
			{"allow_privileged", model.TaskConfig{Container: &model.ContainerConfig{Image: engines.Busybox, SecurityOptions: []string{"seccomp=unconfined"}}}},
			{"allow_privileged", model.TaskConfig{Container: plain(), HostIPC: true}},
			{"allow_privileged", model.TaskConfig{Container: &model.ContainerConfig{Image: engines.Busybox, HostUTS: true}}},
			{"allow_privileged", model.TaskConfig{Container: &model.ContainerConfig{Image: engines.Busybox, HostUsers: true}}},
			{"allow_privileged", model.TaskConfig{Container: &model.ContainerConfig{Image: engines.Busybox, HostCgroups: true}}},
			{"allow_caps", model.TaskConfig{Container: plain(), CapAdd: []string{"sys_admin"}}},
			{"volumes { enabled", model.TaskConfig{Container: devices}},
			{"volumes { enabled", model.TaskConfig{Container: plain(), Mounts: []model.ConfigMount{{Source: "/etc", Target: "/e"}}}},
			{"volumes { enabled", model.TaskConfig{Container: plain(), Mounts: []model.ConfigMount{{Named: true, Source: "data", Target: "/e"}}}},
		} {
			r.task.Config = c.config
			require.NoError(r, r.prepare())
			_, err := docker.New(docker.Config{}).Start(r.ctx, r.task)
			require.ErrorIs(r, err, driver.ErrForbidden)
			require.ErrorContains(r, err, c.setting)
		}
		r.options().NetworkMode = "container:other"
		require.ErrorContains(r, r.refusal(), "network_mode")
	})
}

func TestDockerLeavesTheRestToTheImage(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.engines.Load(engines.Image{
			Name: "localhost/app:1", Entrypoint: []string{"/say", "entry"}, Cmd: []string{"cmd"}, WorkDir: "/etc", Volumes: []string{"/anonymous"},
			Env: []string{"A=image", "B=image"}, Files: map[string]string{"/say": "#!/bin/sh\necho $* $A $B $PWD $PATH\n"},
		})
		r.options().Image = "localhost/app:1"
		process := r.start()
		require.Len(r, r.volumes(), 1)
		require.Equal(r, "entry cmd image image /etc /usr/local/bin:/usr/bin:/bin\n", r.finish(process))

		r.task.Env, r.task.Config.WorkDir = map[string]string{"B": "task", "PATH": "/bin"}, "/tmp"
		r.command("", "arg")
		require.Equal(r, "entry arg image task /tmp /bin\n", r.finish(r.start()))
		r.command("command", "arg")
		r.options().Entrypoint = []string{"/say"}
		require.Equal(r, "command arg image task /tmp /bin\n", r.finish(r.start()))
		r.requireNothingLeft()
	})
}

func TestDockerOptionsTakeEffect(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		const ownFiles = "grep -h -e other -e ^search -e ^nameserver /etc/hosts /etc/resolv.conf | sort; "
		script := "hostname; ulimit -Sn; ulimit -Hn; cat /proc/sys/net/core/somaxconn; df -k /dev/shm | awk 'END {print $2}'; " + ownFiles +
			can("touch /new") + can("test $$ != 1") + can("head -c1 /dev/noise") + can("chown 1 /dev/shm")
		plain := strings.Split(r.output(script), "\n")
		require.Equal(r, []string{"yes", "no", "no", "yes", ""}, plain[len(plain)-5:])

		r.task.Config.CapDrop = []string{"chown"}
		*r.options() = model.ContainerConfig{
			Image: engines.Busybox, Hostname: "named", ShmBytes: 1 << 20, ReadOnlyRoot: true, Init: true,
			DNSServers: []string{"127.0.0.9"}, DNSSearch: []string{"example.test"}, ExtraHosts: []string{"other:127.0.0.8"},
			Ulimits: []model.Ulimit{{Name: "nofile", Soft: 100, Hard: 200}}, Sysctl: map[string]string{"net.core.somaxconn": "77"},
			Devices: []model.ConfigDevice{{Source: "/dev/urandom", Target: "/dev/noise", Permissions: "r"}},
		}
		require.Equal(r, "named\n100\n200\n77\n1024\n127.0.0.8\tother\nnameserver 127.0.0.9\nsearch example.test\nno\nyes\nyes\nno\n", r.output(script))

		const namespaces = "for n in pid ipc net; do readlink /proc/self/ns/$n; done"
		var hosts []string
		for _, name := range []string{"pid", "ipc", "net"} {
			link, err := os.Readlink("/proc/self/ns/" + name)
			require.NoError(r, err)
			hosts = append(hosts, link)
		}
		for _, own := range strings.Fields(r.output(namespaces)) {
			require.NotContains(r, hosts, own)
		}
		*r.options() = model.ContainerConfig{Image: engines.Busybox, NetworkMode: "host"}
		r.task.Config.HostPID, r.task.Config.HostIPC = true, true
		require.Equal(r, hosts, strings.Fields(r.output(namespaces)))
		r.options().NetworkMode, r.task.Config.CapAdd = "none", []string{"all"}
		require.Equal(r, "no\n", r.output(can("ip link show eth0")))
	})
}

func TestDockerLimitsAndLabels(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.driver = docker.New(docker.Config{CoreMHz: 1000})
		*r.options() = model.ContainerConfig{
			Image: engines.Busybox, MemoryHardLimitMiB: 128, CPUHardLimit: true, PIDsLimit: 20, Labels: map[string]string{"team": "blue"},
			Logging: &model.Logging{Type: "json-file", Options: map[string]string{"max-size": "1m"}},
		}
		process := r.startPaused("pause")
		made := r.containers()[0]
		require.Equal(r, "blue", made.Labels["team"])
		reply, err := r.engines.Client.ContainerInspect(r.ctx, made.ID, client.ContainerInspectOptions{})
		require.NoError(r, err)
		require.Equal(r, container.LogConfig{Type: "json-file", Config: r.options().Logging.Options}, reply.Container.HostConfig.LogConfig)
		require.EqualValues(r, 20, *reply.Container.HostConfig.PidsLimit)
		require.EqualValues(r, 64<<20, reply.Container.HostConfig.MemoryReservation)

		group, err := cgroup.Of(process.PID())
		require.NoError(r, err)
		files := []string{group.Dirs["memory"] + "/memory.limit_in_bytes", group.Dirs["cpu"] + "/cpu.cfs_quota_us"}
		if dir, unified := group.Dirs[""]; unified {
			files = []string{dir + "/memory.max", dir + "/cpu.max"}
		}
		for i, want := range []int{128 << 20, 50_000} {
			require.Equal(r, fmt.Sprint(want), strings.Fields(r.read(files[i]))[0], files[i])
		}
	})
}

func TestDockerKeepsANamedVolume(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.task.Config.Mounts = []model.ConfigMount{{Named: true, Source: "data", Target: "/data"}}
		require.Equal(r, "yes\n", r.output(can("touch /data/kept")))
		r.task.Config.Mounts[0].ReadOnly = true
		require.Equal(r, "kept\nno\n", r.output("ls /data; "+can("touch /data/more")))
		require.Equal(r, []string{"data"}, r.volumes())
	})
}

func TestDockerShowsTheHostsDevWithoutChangingIt(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.mountTmpfs("/dev/shm", "")
		disk := r.loopDevice()
		script := can("test -b "+disk) + can("test -e /dev/shm/marker")
		require.Equal(r, "no\nno\n", r.output(script))
		r.task.HostDev = true
		require.Equal(r, "yes\nno\n", r.output(script))

		r.task.Devices = []driver.Device{{Source: model.HostPath(disk), Target: "/dev/berth-test-disk"}}
		require.ErrorContains(r, r.refusal(), "the host's /dev")
		require.NoFileExists(r, "/dev/berth-test-disk")
	})
}

func TestDockerGivesDevicesFromANodevStateDirectory(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		require.NoError(r, unix.Mount("tmpfs", string(r.task.StateDir), "tmpfs", unix.MS_NODEV, ""))
		r.task.User, r.task.Devices = "app", []driver.Device{{Source: model.HostPath(r.loopDevice()), Target: "/disk"}}
		require.Equal(r, "yes\n", r.output(can("echo > /disk")))
		r.requireNothingLeft()
	})
}

func TestDockerPublishesPorts(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.task.Network = driver.Network{Address: "127.0.0.2", Ports: []model.Port{{Label: "web", Host: 8080, To: 80}, {Label: "other", Host: 8081}}}
		r.options().Ports = []string{"web"}
		r.write(r.local("page"), "served")
		process := r.startPaused("httpd -h /local; pause")
		conn, err := net.Dial("tcp", "127.0.0.2:8080")
		require.NoError(r, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "GET /page HTTP/1.0\r\n\r\n")
		require.NoError(r, err)
		status, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(r, err)
		require.Contains(r, status, "200 OK")
		for _, closed := range []string{"127.0.0.1:8080", "127.0.0.2:8081"} {
			_, err = net.Dial("tcp", closed)
			require.ErrorIs(r, err, unix.ECONNREFUSED)
		}
		require.NoError(r, process.Destroy(r.ctx))

		r.options().Ports = []string{"misspelt"}
		require.ErrorContains(r, r.refusal(), `"misspelt"`)
	})
}

func TestDockerMakesAGroupsNetwork(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		maker := docker.New(docker.Config{})
		identity := func() (model.HostPath, string) {
			file, err := maker.MakeNamespace(r.ctx, driver.Network{ID: "group"})
			require.NoError(r, err)
			var status unix.Stat_t
			require.NoError(r, unix.Stat(string(file), &status))
			return file, fmt.Sprintf("net:[%d]\n", status.Ino)
		}
		const script = "readlink /proc/self/ns/net"
		file, inode := identity()
		require.NotEqual(r, inode, r.output(script))
		again, _ := identity()
		require.Equal(r, file, again)
		r.task.Network = driver.Network{ID: "group", Namespace: file}
		require.Equal(r, inode+"no\n", r.output(script+"; "+can("ip link show eth0")))

		r.task.User = "app"
		r.options().ExtraHosts, r.options().DNSServers = []string{"other:127.0.0.8"}, []string{"127.0.0.9"}
		require.Equal(r, "127.0.0.8\tother\nnameserver 127.0.0.9\n", r.output("grep -h -e other -e ^nameserver /etc/hosts /etc/resolv.conf"))
		r.options().Hostname = "named"
		_, err := r.driver.Start(r.ctx, r.task)
		require.ErrorContains(r, err, "`hostname`")
		r.options().Hostname = ""

		r.engines.Docker.Restart()
		_, err = r.driver.Start(r.ctx, r.task)
		require.ErrorContains(r, err, "not the one that Docker holds")
		r.task.Network.Namespace, inode = identity()
		require.Equal(r, inode, r.output(script))
		for range 2 {
			require.NoError(r, maker.RemoveNamespace(r.ctx, "group"))
		}
		r.requireNothingLeft()
	})
}
