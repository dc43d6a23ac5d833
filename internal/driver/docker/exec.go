package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/conduit"
	"github.com/berth-project/berth/internal/model"
)

// inspectEvery is how often a command is asked after. The engine has no call that waits for one.
const inspectEvery = 10 * time.Millisecond

// Exec implements [driver.Process].
func (p *process) Exec(ctx context.Context, command driver.Command) (int, error) {
	switch {
	case len(command.Args) == 0:
		return 0, conduit.ErrNoProgram
	case p.run.ID == "" || p.running.Err() != nil:
		return 0, driver.ErrEnded
	}
	api, err := p.engine.connect(ctx)
	if err != nil {
		return 0, cmp.Or(ctx.Err(), err)
	}
	first := conduit.FirstSize(ctx, command)
	size := client.ConsoleSize{Height: uint(first.Rows), Width: uint(first.Columns)}
	made, err := api.ExecCreate(ctx, p.run.ID, client.ExecCreateOptions{
		Cmd: command.Args, TTY: command.Terminal, ConsoleSize: size, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if errdefs.IsConflict(err) || errdefs.IsNotFound(err) {
		return 0, driver.ErrEnded
	} else if err != nil {
		return 0, fmt.Errorf("create the command: %w", err)
	}
	// A start that is cut short may still happen, and nobody would kill the command.
	steady, cancel := detached(ctx)
	defer cancel()
	stream, err := api.ExecAttach(steady, made.ID, client.ExecAttachOptions{TTY: command.Terminal, ConsoleSize: size})
	if err != nil {
		return 0, fmt.Errorf("start the command: %w", err)
	}
	defer stream.Close()
	started, err := api.awaitExec(steady, made.ID, func(s client.ExecInspectResult) bool { return s.PID != 0 || s.ExitCode != 0 })
	if err != nil {
		return 0, err
	}
	if started.PID == 0 {
		return 0, fmt.Errorf("execute %s: %s", command.Args[0], complaintOf(stream, command.Terminal))
	}
	api.carry(ctx, made.ID, stream, command, first)
	ended, err := api.awaitExec(ctx, made.ID, func(s client.ExecInspectResult) bool { return !s.Running })
	if err = cmp.Or(ctx.Err(), err); err != nil {
		if group, gone := p.cgroup(); gone == nil { // The engine cannot signal a command.
			err = errors.Join(err, group.KillSession(started.PID))
		}
	}
	return ended.ExitCode, err
}

// carry returns when the command's output or ctx has ended.
func (a *api) carry(ctx context.Context, id string, stream client.ExecAttachResult, command driver.Command, first model.TerminalSize) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, stream.Close)
	conduit.Feed(command, stream.Conn, func() { _ = stream.CloseWrite() })
	if !command.Terminal {
		_, _ = stdcopy.StdCopy(conduit.Tolerant(command.Stdout), conduit.Tolerant(command.Stderr), stream.Reader)
		return
	}
	resize := func(size model.TerminalSize) {
		_, _ = a.ExecResize(ctx, id, client.ExecResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)})
	}
	resize(first) // An older engine takes no size at the start.
	conduit.FollowSizes(ctx, command, resize)
	_, _ = stream.Reader.WriteTo(conduit.Tolerant(command.Stdout))
}

// complaintOf reads why a command did not start, which the engine tells only as its output.
func complaintOf(stream client.ExecAttachResult, terminal bool) string {
	var text strings.Builder
	_ = stream.Conn.SetReadDeadline(time.Now().Add(signalTimeout))
	if terminal {
		_, _ = stream.Reader.WriteTo(&text)
	} else {
		_, _ = stdcopy.StdCopy(&text, &text, stream.Reader)
	}
	return strings.TrimSpace(text.String())
}

func (a *api) awaitExec(ctx context.Context, id string, done func(client.ExecInspectResult) bool) (client.ExecInspectResult, error) {
	for wait := inspectEvery; ; wait = min(2*wait, retryEvery) {
		state, err := a.ExecInspect(ctx, id, client.ExecInspectOptions{})
		switch {
		case errdefs.IsNotFound(err):
			return state, driver.ErrEnded
		case err != nil:
			return state, fmt.Errorf("ask after the command: %w", err)
		case done(state):
			return state, nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return state, ctx.Err()
		}
	}
}
