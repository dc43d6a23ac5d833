//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

var capability = &csi.VolumeCapability{
	AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
	AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
}

// floor is the work without an orchestrator: the plugin's calls, and then runc or Docker. It stores nothing.
type floor struct {
	t          *testing.T
	controller csi.ControllerClient
	node       csi.NodeClient
	volumes    map[int]*csi.Volume
	// docker is nil for runc, which runs in root.
	docker *engines.Engines
	root   string
}

func startFloor(t *testing.T, docker *engines.Engines) *floor {
	dir := sandbox.Dir(t)
	require.NoError(t, strict.Open(dir).Configure(lenient))
	socket := filepath.Join(dir, "csi.sock")
	require.NoError(t, exec.Command(rig.Binary("strict"), "-dir", dir, "-node-id", "alpha", "-endpoint", "unix://"+socket).Start())
	rig.Eventually(t, "the plugin listens", func() bool { _, err := os.Stat(socket); return err == nil })
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	_, err = csi.NewIdentityClient(conn).Probe(rig.Context(t), &csi.ProbeRequest{}, grpc.WaitForReady(true))
	require.NoError(t, err)
	return &floor{
		t: t, controller: csi.NewControllerClient(conn), node: csi.NewNodeClient(conn), volumes: map[int]*csi.Volume{},
		docker: docker, root: smallRoot(t),
	}
}

func (f *floor) create(i int) {
	made, err := f.controller.CreateVolume(f.t.Context(), &csi.CreateVolumeRequest{Name: volumeName(i), VolumeCapabilities: []*csi.VolumeCapability{capability}})
	require.NoError(f.t, err)
	f.volumes[i] = made.GetVolume()
}

// ready does all that can be done ahead, and returns what takes the volume from created to in use.
func (f *floor) ready(i int) (start func() error) {
	ctx, dir := f.t.Context(), sandbox.Dir(f.t)
	staging, target := sandbox.Dir(f.t), filepath.Join(dir, "target")
	contain := func() error { return f.startInDocker(ctx, target) }
	if f.docker == nil {
		f.writeBundle(dir, fmt.Sprint("floor", i), target)
		// With -detach, runc ends once the command has been executed.
		contain = exec.Command("runc", "run", "-detach", "-bundle", dir, fmt.Sprint("floor", i)).Run
	}
	return func() error {
		if err := f.mount(ctx, f.volumes[i], staging, target); err != nil {
			return err
		}
		return contain()
	}
}

// together keeps every core busy, and no more, which is faster than starting all at once.
func (f *floor) together(starts []func() error) {
	var group errgroup.Group
	group.SetLimit(4 * runtime.NumCPU())
	for _, start := range starts {
		group.Go(start)
	}
	require.NoError(f.t, group.Wait())
}

func (f *floor) mount(ctx context.Context, v *csi.Volume, staging, target string) error {
	attached, err := f.controller.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId: v.GetVolumeId(), NodeId: "alpha", VolumeCapability: capability, VolumeContext: v.GetVolumeContext(),
	})
	if err != nil {
		return err
	}
	if _, err := f.node.NodeStageVolume(ctx, &csi.NodeStageVolumeRequest{
		VolumeId: v.GetVolumeId(), VolumeCapability: capability, VolumeContext: v.GetVolumeContext(),
		PublishContext: attached.GetPublishContext(), StagingTargetPath: staging,
	}); err != nil {
		return err
	}
	_, err = f.node.NodePublishVolume(ctx, &csi.NodePublishVolumeRequest{
		VolumeId: v.GetVolumeId(), VolumeCapability: capability, VolumeContext: v.GetVolumeContext(),
		PublishContext: attached.GetPublishContext(), StagingTargetPath: staging, TargetPath: target,
	})
	return err
}

// writeBundle has runc's own example of a container, on the host's network and with the volume.
func (f *floor) writeBundle(dir, name, target string) {
	spec := specconv.Example()
	spec.Root.Path, spec.Process.Terminal, spec.Process.Args = f.root, false, []string{"/bin/sh", "-c", workload}
	spec.Mounts = append(spec.Mounts, specs.Mount{Type: "bind", Source: target, Destination: "/data", Options: []string{"rbind"}})
	spec.Linux.CgroupsPath, spec.Linux.Resources.Memory = name, &specs.LinuxMemory{Limit: new(int64(32 << 20))}
	spec.Linux.Namespaces = []specs.LinuxNamespace{
		{Type: specs.MountNamespace}, {Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
	}
	text, err := json.Marshal(spec)
	require.NoError(f.t, err)
	require.NoError(f.t, os.WriteFile(filepath.Join(dir, "config.json"), text, 0o600))
}

func (f *floor) startInDocker(ctx context.Context, target string) error {
	made, err := f.docker.Client.ContainerCreate(ctx, client.ContainerCreateOptions{
		Config: &container.Config{Image: engines.Busybox, Cmd: []string{"/bin/sh", "-c", workload}},
		HostConfig: &container.HostConfig{
			NetworkMode: "host", Binds: []string{target + ":/data"}, Resources: container.Resources{Memory: 32 << 20},
		},
	})
	if err == nil {
		_, err = f.docker.Client.ContainerStart(ctx, made.ID, client.ContainerStartOptions{})
	}
	return err
}
