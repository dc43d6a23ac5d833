package node

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/allocfs"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// Files implements [wire.Node].
func (n *Node) Files(_ context.Context, request wire.FilesRequest) ([]wire.FileInfo, error) {
	dir := allocfs.Dir(n.config.Dir.Alloc(request.Alloc))
	if request.List {
		return dir.List(request.Path)
	}
	info, err := dir.Stat(request.Path)
	return []wire.FileInfo{info}, err
}

// ReadFile implements [wire.Node].
func (n *Node) ReadFile(ctx context.Context, request wire.ReadRequest, emit func(wire.FileChunk) error) error {
	return allocfs.Dir(n.config.Dir.Alloc(request.Alloc)).Read(ctx, request, emit)
}

// Exec implements [wire.Node].
func (n *Node) Exec(ctx context.Context, request wire.ExecRequest, input <-chan wire.ExecInput, emit func(wire.ExecOutput) error) (int, error) {
	notRunning := problem.New(problem.Conflict, "task %q is not running", request.Task)
	runner := n.runner(request.Alloc)
	if runner == nil || runner.task(request.Task) == nil {
		return 0, notRunning
	}
	task := runner.task(request.Task)
	process := task.watched.Load()
	if process == nil {
		return 0, notRunning
	}
	// The pipe's buffer lets a size overtake input that the command has not read yet.
	stdin, typed, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer stdin.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sizes := make(chan model.TerminalSize, 1)
	go sortInput(ctx, input, typed, sizes)
	code, err := (*process).Exec(ctx, driver.Command{
		Args: request.Args, Terminal: request.Terminal, Stdin: stdin, Resize: sizes,
		Stdout: execWriter{emit: emit, failed: cancel}, Stderr: execWriter{emit: emit, failed: cancel, stderr: true},
	})
	switch {
	case errors.Is(err, driver.ErrEnded):
		return 0, notRunning
	case err != nil && ctx.Err() == nil:
		return 0, problem.New(problem.Invalid, "%s", task.scrub(err.Error()))
	}
	return code, err
}

// sortInput keeps only the newest size.
func sortInput(ctx context.Context, input <-chan wire.ExecInput, stdin io.WriteCloser, sizes chan model.TerminalSize) {
	defer stdin.Close()
	for {
		select {
		case item, more := <-input:
			if !more {
				return
			}
			_, _ = stdin.Write(item.Stdin) // A command need not read its input.
			if item.End {
				_ = stdin.Close()
			}
			if item.Size != nil {
				select {
				case <-sizes:
				default:
				}
				sizes <- *item.Size
			}
		case <-ctx.Done():
			return
		}
	}
}

type execWriter struct {
	emit   func(wire.ExecOutput) error
	failed func()
	stderr bool
}

func (w execWriter) Write(data []byte) (int, error) {
	if err := w.emit(wire.ExecOutput{Stderr: w.stderr, Data: data}); err != nil {
		w.failed()
		return 0, err
	}
	return len(data), nil
}
