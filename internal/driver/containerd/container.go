package containerd

import (
	"context"
	"fmt"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// ownerLabel marks a container as Berth's. Its value is the ID of the task.
const ownerLabel = "berth.task"

// container is what the engine holds of one run: a record, a snapshot and a process.
type container struct {
	conn       *client.Client
	id, taskID string
}

// blueprint is all that goes into a container.
type blueprint struct {
	image          image
	runtime        string
	spec           *specs.Spec
	stdout, stderr string
}

// create returns a process that waits to execute its command. The record comes first
// and names the snapshot, so no lease is needed to keep that from being collected.
func (c container) create(ctx context.Context, b blueprint) (pid int, err error) {
	spec, err := typeurl.MarshalAny(b.spec)
	if err != nil {
		return 0, fmt.Errorf("encode the container's spec: %w", err)
	}
	_, err = c.conn.ContainerService().Create(ctx, containers.Container{
		ID: c.id, Labels: map[string]string{ownerLabel: c.taskID}, Image: b.image.name, Spec: spec,
		Runtime: containers.RuntimeInfo{Name: b.runtime}, Snapshotter: snapshotter, SnapshotKey: c.id,
	})
	if err != nil {
		return 0, fmt.Errorf("record the container: %w", err)
	}
	root, err := c.conn.SnapshotService(snapshotter).Prepare(ctx, c.id, b.image.snapshot)
	if err != nil {
		return 0, fmt.Errorf("make the container's file system: %w", err)
	}
	made, err := c.conn.TaskService().Create(ctx, &tasks.CreateTaskRequest{
		ContainerID: c.id, Rootfs: mount.ToProto(root), Stdout: b.stdout, Stderr: b.stderr,
	})
	if err != nil {
		return 0, fmt.Errorf("create the container under runtime %s: %w", b.runtime, errgrpc.ToNative(err))
	}
	return int(made.Pid), nil
}

func (c container) start(ctx context.Context) error {
	if _, err := c.conn.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: c.id}); err != nil {
		return fmt.Errorf("start the container: %w", errgrpc.ToNative(err))
	}
	return nil
}

// finishStart sees to it that a container no longer waits to execute its command.
func (c container) finishStart(ctx context.Context) error {
	if c.start(ctx) == nil {
		return nil
	}
	// The earlier call may have got through.
	state, err := c.conn.TaskService().Get(ctx, &tasks.GetRequest{ContainerID: c.id})
	if err == nil && state.Process.Status == task.Status_CREATED {
		return c.signal(ctx, syscall.SIGKILL)
	}
	return unlessGone("inspect the container", errgrpc.ToNative(err))
}

func (c container) signal(ctx context.Context, signal syscall.Signal) error {
	_, err := c.conn.TaskService().Kill(ctx, &tasks.KillRequest{ContainerID: c.id, Signal: uint32(signal), All: signal == syscall.SIGKILL})
	return unlessGone("signal the container", errgrpc.ToNative(err))
}

// wait returns nil if the engine knows of no process.
func (c container) wait(ctx context.Context) (*tasks.WaitResponse, error) {
	ended, err := c.conn.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: c.id})
	return ended, unlessGone("wait for the container", errgrpc.ToNative(err))
}

// remove removes whatever part exists, and kills a process that runs.
func (c container) remove(ctx context.Context) error {
	record, err := c.conn.ContainerService().Get(ctx, c.id)
	if err != nil || record.Labels[ownerLabel] != c.taskID {
		return unlessGone("inspect the container", err)
	}
	if c.removeProcess(ctx) != nil {
		if err := c.signal(ctx, syscall.SIGKILL); err != nil {
			return err
		}
		if _, err := c.wait(ctx); err != nil {
			return err
		}
		if err := c.removeProcess(ctx); err != nil {
			return err
		}
	}
	if err := unlessGone("remove the container's file system", c.conn.SnapshotService(snapshotter).Remove(ctx, c.id)); err != nil {
		return err
	}
	return unlessGone("remove the container", c.conn.ContainerService().Delete(ctx, c.id))
}

func (c container) removeProcess(ctx context.Context) error {
	_, err := c.conn.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: c.id})
	return unlessGone("remove the container's process", errgrpc.ToNative(err))
}

func unlessGone(operation string, err error) error {
	if err == nil || errdefs.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", operation, err)
}
