package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/conduit"
	"github.com/berth-project/berth/internal/model"
)

// visit is one command inside a container. Its pipes are in a directory of the run's.
type visit struct {
	container
	dir                   string
	stdin, stdout, stderr *os.File
}

func (v *visit) execID() string { return filepath.Base(v.dir) }

// Exec implements [driver.Process].
func (p *process) Exec(ctx context.Context, command driver.Command) (int, error) {
	switch {
	case len(command.Args) == 0:
		return 0, conduit.ErrNoProgram
	case !p.committed() || p.exit.Load() != nil:
		return 0, driver.ErrEnded
	}
	c, err := p.reach(ctx)
	if err != nil {
		return 0, err
	}
	v := &visit{container: c}
	defer v.remove(ctx)
	if err := v.makePipes(p.dir); err != nil {
		return 0, fmt.Errorf("make the command's pipes: %w", err)
	}
	pid, err := v.start(ctx, command)
	if err != nil {
		return 0, err
	}
	visiting, leave := context.WithCancel(ctx)
	defer leave()
	var output conduit.Output
	v.connect(visiting, command, &output)
	ended, err := c.conn.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: c.id, ExecID: v.execID()})
	if err != nil {
		err = fmt.Errorf("wait for the command: %w", cmp.Or(ctx.Err(), errgrpc.ToNative(err)))
		if len(p.run.Cgroup.Dirs) > 0 {
			err = errors.Join(err, p.run.Cgroup.KillSession(pid))
		}
	}
	output.Finish(ctx)
	return int(ended.GetExitStatus()), cmp.Or(err, ctx.Err())
}

func (v *visit) makePipes(run runDir) (err error) {
	if v.dir, err = os.MkdirTemp(string(run), "exec-"); err != nil {
		return err
	}
	open := func(name string, mode int) (*os.File, error) {
		path := filepath.Join(v.dir, name)
		if err := unix.Mkfifo(path, 0o600); err != nil {
			return nil, err
		}
		return os.OpenFile(path, mode|unix.O_NONBLOCK, 0)
	}
	var errs [3]error
	v.stdin, errs[0] = open("stdin", os.O_RDWR)
	v.stdout, errs[1] = open("stdout", os.O_RDONLY)
	v.stderr, errs[2] = open("stderr", os.O_RDONLY)
	return cmp.Or(errs[:]...)
}

// process is the container's own, with the command's arguments.
func (v *visit) process(ctx context.Context, command driver.Command) (*specs.Process, error) {
	record, err := v.conn.ContainerService().Get(ctx, v.id)
	if errdefs.IsNotFound(err) {
		return nil, driver.ErrEnded
	}
	var spec specs.Spec
	if err == nil {
		err = json.Unmarshal(record.Spec.GetValue(), &spec)
	}
	if err != nil {
		return nil, fmt.Errorf("inspect the container: %w", err)
	}
	process := spec.Process
	process.Args, process.Terminal = command.Args, command.Terminal
	if command.Terminal {
		size := conduit.FirstSize(ctx, command)
		process.ConsoleSize = &specs.Box{Height: uint(size.Rows), Width: uint(size.Columns)}
		if !slices.ContainsFunc(process.Env, func(pair string) bool { return strings.HasPrefix(pair, "TERM=") }) {
			process.Env = append(process.Env, conduit.TerminalType)
		}
	}
	return process, ctx.Err()
}

func (v *visit) start(ctx context.Context, command driver.Command) (pid int, err error) {
	process, err := v.process(ctx, command)
	if err != nil {
		return 0, err
	}
	request := &tasks.ExecProcessRequest{
		ContainerID: v.id, ExecID: v.execID(), Terminal: command.Terminal, Stdin: v.stdin.Name(), Stdout: v.stdout.Name(),
	}
	if !command.Terminal {
		request.Stderr = v.stderr.Name()
	}
	if request.Spec, err = typeurl.MarshalAnyToProto(process); err != nil {
		return 0, fmt.Errorf("encode the command: %w", err)
	}
	// A start that is cut short may still happen, and nobody would kill the command.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
	defer cancel()
	if _, err := v.conn.TaskService().Exec(steady, request); err != nil {
		return 0, fmt.Errorf("create the command: %w", errgrpc.ToNative(err))
	}
	started, err := v.conn.TaskService().Start(steady, &tasks.StartRequest{ContainerID: v.id, ExecID: v.execID()})
	if err != nil {
		return 0, fmt.Errorf("execute %s: %w", command.Args[0], errgrpc.ToNative(err))
	}
	return int(started.Pid), nil
}

// connect needs a started command: a pipe that has had no writer reads as ended.
func (v *visit) connect(ctx context.Context, command driver.Command, output *conduit.Output) {
	conduit.Feed(command, v.stdin, func() {
		_ = v.stdin.Close()
		// The engine holds a writing end of its own.
		_, _ = v.conn.TaskService().CloseIO(ctx, &tasks.CloseIORequest{ContainerID: v.id, ExecID: v.execID(), Stdin: true})
	})
	conduit.FollowSizes(ctx, command, func(size model.TerminalSize) {
		_, _ = v.conn.TaskService().ResizePty(ctx, &tasks.ResizePtyRequest{
			ContainerID: v.id, ExecID: v.execID(), Height: uint32(size.Rows), Width: uint32(size.Columns),
		})
	})
	output.Copy(command.Stdout, v.stdout)
	output.Copy(command.Stderr, v.stderr)
}

// remove kills a command that still runs. What it fails to remove goes with the container.
func (v *visit) remove(ctx context.Context) {
	for _, pipe := range []*os.File{v.stdin, v.stdout, v.stderr} {
		_ = pipe.Close()
	}
	if v.dir == "" {
		return
	}
	defer os.RemoveAll(v.dir)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*answerTimeout)
	defer cancel()
	engine, forget := v.conn.TaskService(), &tasks.DeleteProcessRequest{ContainerID: v.id, ExecID: v.execID()}
	if _, err := engine.DeleteProcess(ctx, forget); err == nil || errdefs.IsNotFound(errgrpc.ToNative(err)) {
		return
	}
	_, _ = engine.Kill(ctx, &tasks.KillRequest{ContainerID: v.id, ExecID: v.execID(), Signal: uint32(syscall.SIGKILL)})
	_, _ = engine.Wait(ctx, &tasks.WaitRequest{ContainerID: v.id, ExecID: v.execID()})
	_, _ = engine.DeleteProcess(ctx, forget)
}
