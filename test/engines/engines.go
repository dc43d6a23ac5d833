// Package engines runs a private containerd and Docker inside a sandbox, and makes
// images and a registry for them:
//
//	if !sandbox.Enter(t, engines.Tools...) {
//		return
//	}
//	running := engines.Start(t)
//	running.Load(engines.Image{})
//
// The engines listen at their default addresses, which lie in the sandbox's own /run.
// Their data, mounts and cgroups end with the sandbox.
package engines

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"

	"github.com/moby/moby/client"
	"github.com/opencontainers/cgroups"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/sandbox"
)

// Where the engines are found.
const (
	ContainerdSocket = "/run/containerd/containerd.sock"
	DockerSocket     = "/run/docker.sock"
	// Namespace is the one of containerd's that holds Berth's images.
	Namespace = "berth"
)

// What [StartContainerd] and [Start] need, for [sandbox.Enter].
var (
	ContainerdTools = []string{"containerd", "ctr", "runc", "busybox"}
	Tools           = []string{"containerd", "ctr", "runc", "busybox", "dockerd"}
)

const containerdConfig = `version = 2
root = %q
disabled_plugins = [
  "io.containerd.grpc.v1.cri",
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
`

// Engines are those of one sandbox.
type Engines struct {
	Containerd *Daemon
	// Docker and its Client are nil after [StartContainerd].
	Docker *Daemon
	Client *client.Client

	t   *testing.T
	dir string
}

// StartContainerd makes every mount shared, as under systemd, and starts containerd alone.
func StartContainerd(t *testing.T) *Engines {
	t.Helper()
	require.NotEmpty(t, os.Getenv("BERTH_TEST_SANDBOX"), "engines start only after sandbox.Enter")
	require.NoError(t, unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, ""))
	e := &Engines{t: t, dir: sandbox.Dir(t)}
	// Overlays work on a tmpfs wherever the tests run, and syncing it costs nothing.
	require.NoError(t, unix.Mount("engines", e.dir, "tmpfs", 0, "mode=711"))

	config := e.write("containerd.toml", fmt.Sprintf(containerdConfig, e.path("containerd")))
	e.Containerd = e.launch(containerdAnswers, "containerd", "--config", config)
	return e
}

// Start starts containerd, and Docker on top of it with any further flags, such as
// --live-restore. Docker has its bridge, and publishes ports through its proxy.
func Start(t *testing.T, dockerFlags ...string) *Engines {
	t.Helper()
	e := StartContainerd(t)
	if _, err := os.Stat("/etc/docker"); err == nil {
		// Docker 20.10 writes a key there.
		require.NoError(t, unix.Mount("tmpfs", "/etc/docker", "tmpfs", 0, ""))
	}
	var err error
	e.Client, err = client.New(client.WithHost("unix://" + DockerSocket))
	require.NoError(t, err)
	t.Setenv(client.EnvOverrideHost, e.Client.DaemonHost())

	answers := func(ctx context.Context) error {
		_, err := e.Client.Ping(ctx, client.PingOptions{})
		return err
	}
	e.Docker = e.launch(answers, "dockerd", append([]string{
		"--config-file", e.write("daemon.json", "{}"), "--data-root", e.path("docker"), "--containerd", ContainerdSocket,
		"--storage-driver=overlay2", "--exec-opt=native.cgroupdriver=cgroupfs", "--cgroup-parent", cgroupParent(t),
		"--iptables=false", "--ip6tables=false", "--ip-masq=false", "--shutdown-timeout=1",
	}, dockerFlags...)...)
	return e
}

// Load puts images into Docker if it was started, and otherwise into containerd.
func (e *Engines) Load(images ...Image) {
	e.t.Helper()
	if e.Docker != nil {
		e.LoadDocker(images...)
	} else {
		e.LoadContainerd(images...)
	}
}

// LoadDocker puts images into Docker.
func (e *Engines) LoadDocker(images ...Image) {
	e.t.Helper()
	for _, image := range images {
		archive, err := os.Open(image.Archive(e.t))
		require.NoError(e.t, err)
		reply, err := e.Client.ImageLoad(e.t.Context(), archive)
		require.NoError(e.t, err)
		said, err := io.ReadAll(reply)
		require.NoError(e.t, err)
		require.NoError(e.t, reply.Close())
		require.Contains(e.t, string(said), "Loaded image")
	}
}

// LoadContainerd puts images into containerd's [Namespace], under their full names.
func (e *Engines) LoadContainerd(images ...Image) {
	e.t.Helper()
	for _, image := range images {
		e.Ctr("images", "import", image.Archive(e.t))
	}
}

// Ctr runs containerd's client in [Namespace], and returns what it printed.
func (e *Engines) Ctr(args ...string) string {
	e.t.Helper()
	args = append([]string{"--address", ContainerdSocket, "--namespace", Namespace}, args...)
	said, err := exec.CommandContext(e.t.Context(), "ctr", args...).CombinedOutput()
	require.NoError(e.t, err, "%s", said)
	return string(said)
}

func (e *Engines) path(name string) string { return filepath.Join(e.dir, name) }

func (e *Engines) write(name, content string) (path string) {
	require.NoError(e.t, os.WriteFile(e.path(name), []byte(content), 0o600))
	return e.path(name)
}

func containerdAnswers(ctx context.Context) error {
	if _, err := os.Stat(ContainerdSocket); err != nil {
		return err
	}
	return exec.CommandContext(ctx, "ctr", "--address", ContainerdSocket, "--connect-timeout=200ms", "version").Run()
}

// cgroupParent is a place among the cgroups that the sandbox removes.
func cgroupParent(t *testing.T) string {
	if !cgroups.IsCgroup2UnifiedMode() {
		return "docker" // The runtime starts a relative path at its own cgroup.
	}
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	require.NoError(t, err)
	return path.Join(path.Dir(own[""]), "docker")
}
