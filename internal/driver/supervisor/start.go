package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/cgroup"
)

// self names this very binary, even after an upgrade has replaced its file.
const self = "/proc/self/exe"

// The descriptors that a launcher inherits.
const (
	startingFD = 3 + iota
	aliveFD
	controlFD
	agentMountsFD
	orderFD
)

// Launcher is one driver's way of starting a task. D is what the driver decides in
// the agent and needs in the launcher's process.
type Launcher[D any] struct {
	// Name is the launcher's argv[0].
	Name string
	// OwnMounts gives Launch a copy of the agent's mount namespace, with propagation
	// still connected. The copy is dropped when Launch has returned.
	OwnMounts bool
	// Launch runs on the main thread of the launcher's process. It starts the main
	// process as a child of that thread, with SIGKILL as its parent-death signal,
	// and returns once the command has been executed. It need not clean up, and may
	// note in the order what Enter will need.
	Launch func(order *Order[D], stdio Stdio) (pid int, err error)
	// Enter is Launch for a command inside the running task. The command leads a new session.
	Enter func(order Order[D], visit Visit) (pid int, err error)
}

// Order is what the agent tells a launcher. It holds secrets, and never reaches a disk.
// The supervisor keeps it in memory, for the commands that later agents run in the task.
type Order[D any] struct {
	Task *driver.Task
	// Cgroup is the launcher's to create, and the agent's to remove.
	Cgroup  cgroup.Group
	Details D
}

// Start has the order carried out in a new process, which goes on if the agent dies.
func (l Launcher[D]) Start(ctx context.Context, order Order[D]) (driver.Process, error) {
	dir := stateDir(order.Task.StateDir)
	if occupied, err := dir.occupied(); err != nil {
		return nil, err
	} else if occupied {
		return nil, fmt.Errorf("task %s is already running", order.Task.Name)
	}
	if err := dir.clear(); err != nil {
		return nil, fmt.Errorf("clear the previous run: %w", err)
	}
	started, err := l.start(ctx, dir, order)
	if err != nil {
		return nil, errors.Join(err, dir.clear())
	}
	return started, nil
}

// start leaves no launcher alive when it fails.
func (l Launcher[D]) start(ctx context.Context, dir stateDir, order Order[D]) (*process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := save(dir.path(cgroupFile), order.Cgroup); err != nil {
		return nil, err
	}
	launcher, starting, err := l.spawn(dir, order)
	if err != nil {
		return nil, fmt.Errorf("start the task's launcher: %w", err)
	}
	defer starting.Close()

	complaint, err := drain(ctx, starting)
	if err == nil && len(complaint) > 0 {
		err = errors.New(string(complaint))
	}
	var started *process
	if err == nil {
		started, err = adopt(dir, launcher)
	}
	if err == nil {
		return started, nil
	}
	_ = launcher.Kill()
	if state, _ := launcher.Wait(); errors.Is(err, driver.ErrNotStarted) {
		return nil, fmt.Errorf("the task's launcher ended early: %s", state)
	}
	return nil, err
}

// spawn returns the launcher and the reading end of its starting pipe.
func (l Launcher[D]) spawn(dir stateDir, order Order[D]) (*os.Process, *os.File, error) {
	cmd := &exec.Cmd{
		Path: self, Args: []string{l.Name, order.Task.ID}, Dir: "/",
		Env:         []string{"GOGC=off", "GOMAXPROCS=2"},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if l.OwnMounts {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNS
	}
	for _, open := range []func() (*os.File, error){
		func() (*os.File, error) { return dir.makePipe(startingPipe) },
		func() (*os.File, error) { return dir.makePipe(alivePipe) },
		func() (*os.File, error) { return dir.makePipe(controlPipe) },
		func() (*os.File, error) { return os.Open("/proc/thread-self/ns/mnt") },
		order.inMemory,
	} {
		file, err := open()
		if err != nil {
			return nil, nil, err
		}
		defer file.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	starting, err := dir.listen(startingPipe)
	if err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, starting.Close())
	}
	return cmd.Process, starting, nil
}

func (o Order[D]) inMemory() (*os.File, error) {
	fd, err := unix.MemfdCreate("order", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "order")
	if err = json.NewEncoder(file).Encode(o); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Recover finds the process of an earlier Start. If the launcher of a dead agent is
// still at work, Recover waits for the outcome.
func Recover(ctx context.Context, task *driver.Task) (driver.Process, error) {
	dir := stateDir(task.StateDir)
	if err := dir.await(ctx, startingPipe); err != nil {
		return nil, fmt.Errorf("wait for the task's launcher: %w", err)
	}
	found, err := adopt(dir, nil)
	if err == nil {
		return found, nil
	}
	if !errors.Is(err, driver.ErrNotStarted) {
		return nil, err
	}
	if err := dir.await(ctx, alivePipe); err != nil {
		return nil, fmt.Errorf("wait for the task's launcher: %w", err)
	}
	if err := dir.clear(); err != nil {
		return nil, fmt.Errorf("clear a half-made start: %w", err)
	}
	return nil, driver.ErrNotStarted
}
