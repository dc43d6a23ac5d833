package exec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/runc/libcontainer"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/driver/supervisor"
)

const containerID = "task"

func enter(order supervisor.Order[details], visit supervisor.Visit) (int, error) {
	// libcontainer takes its state only from a file, and needs that only for the start.
	root, err := os.MkdirTemp(string(order.Task.StateDir), supervisor.ScratchPattern)
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(root)
	dir := filepath.Join(root, containerID)
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "state.json"), order.Details.State, 0o600)); err != nil {
		return 0, err
	}
	container, err := libcontainer.Load(root, containerID)
	if err != nil {
		return 0, fmt.Errorf("find the task's container: %w", err)
	}
	// Otherwise libcontainer would make new namespaces.
	if status, err := container.Status(); err != nil || status != libcontainer.Running {
		return 0, errors.Join(driver.ErrEnded, err)
	}
	order.Task.Config.Command, order.Task.Config.Args = visit.Args[0], visit.Args[1:]
	process := processOf(oci.Process(order.Task, order.Details.Grant))
	process.Env = visit.Environment(process.Env)
	if visit.Console == nil {
		process.Stdin, process.Stdout, process.Stderr = visit.Stdio.In, visit.Stdio.Out, visit.Stdio.Err
	} else {
		process.ConsoleSocket, process.ConsoleHeight, process.ConsoleWidth = visit.Console, visit.Size.Rows, visit.Size.Columns
	}
	return run(container, process)
}
