package supervisor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"time"

	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"
)

// Stdio is the standard input, output and error of a task.
type Stdio struct{ In, Out, Err *os.File }

// GiveTo lets a user reopen the output pipes, as through /dev/stdout.
func (s Stdio) GiveTo(uid int) error {
	for _, stream := range []*os.File{s.Out, s.Err} {
		if stream == s.In {
			continue
		}
		if err := stream.Chown(uid, -1); err != nil {
			return fmt.Errorf("give the task its output: %w", err)
		}
	}
	return nil
}

// Serve takes over the process if it was started as this launcher, and otherwise
// returns. It must be called from an init function, as those run on the main thread.
func (l Launcher[D]) Serve() {
	if len(os.Args) == 0 || os.Args[0] != l.Name {
		return
	}
	runtime.LockOSThread()
	if len(os.Args) > 2 && os.Args[1] == visitArgument {
		// A write to an agent that has gone must not end the visitor before its command.
		signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
		tell := json.NewEncoder(os.Stdout)
		if err := l.visit(tell); err != nil {
			_ = tell.Encode(news{Error: err.Error()})
		}
		os.Exit(0)
	}
	complaint := []byte(l.launch().Error())
	// No more than a pipe holds, since the agent may be gone.
	_, _ = unix.Write(startingFD, complaint[:min(len(complaint), os.Getpagesize())])
	os.Exit(1)
}

// launch returns only if it fails.
func (l Launcher[D]) launch() error {
	if err := disinherit(); err != nil {
		return err
	}
	var order Order[D]
	if err := json.NewDecoder(os.NewFile(orderFD, "order")).Decode(&order); err != nil {
		return fmt.Errorf("read the launcher's order: %w", err)
	}
	dir := stateDir(order.Task.StateDir)

	// The supervisor's files are opened in the agent's mount namespace, so that it
	// holds on to nothing of the copy.
	var next *handover
	err := l.inAgentMounts(func() (err error) {
		next, err = prepareHandover(order.Task)
		return err
	})
	if err != nil {
		return err
	}
	pid, err := l.Launch(&order, next.stdio)
	if err != nil {
		return err
	}
	if l.OwnMounts {
		if err := joinAgentMounts(); err != nil {
			return err
		}
	}
	if next.order, err = order.inMemory(); err != nil {
		return err
	}
	kept := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), next.order.Fd())
	if err := save(dir.path(runFile), runRecord{PID: pid, Started: time.Now(), Launcher: l.Name, Order: kept}); err != nil {
		return err
	}
	err = next.becomeSupervisor(pid)
	_ = dir.remove(runFile)
	return err
}

// disinherit keeps the accidents of the agent's own start away from the task, and
// makes this process the heir of the task's orphans.
func disinherit() error {
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(sig) {
			// A caught signal returns to its default in a child; an ignored one does not.
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	if err := utils.CloseExecFrom(startingFD); err != nil {
		return fmt.Errorf("close inherited descriptors: %w", err)
	}
	return os.NewSyscallError("become a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// inAgentMounts runs work on a thread that sees the agent's mounts, and ends with it.
func (l Launcher[D]) inAgentMounts(work func() error) error {
	if !l.OwnMounts {
		return work()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := joinAgentMounts()
		if err == nil {
			err = work()
		}
		result <- err
	}()
	return <-result
}

// joinAgentMounts moves the calling thread.
func joinAgentMounts() error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return os.NewSyscallError("return to the agent's mounts", unix.Setns(agentMountsFD, unix.CLONE_NEWNS))
}

// reserveExit creates the exit file with room for the record.
func reserveExit(dir stateDir) (int, error) {
	const room = 128
	path := dir.path(exitFile)
	if err := os.WriteFile(path, bytes.Repeat([]byte{' '}, room), 0o600); err != nil {
		return 0, err
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	return fd, os.NewSyscallError("open "+path, err)
}
