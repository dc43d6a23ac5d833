package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
)

// The named pipes that an engine writes a task's output to.
const (
	stdoutPipe = "stdout"
	stderrPipe = "stderr"
)

// revivalPause keeps a scribe that cannot live from being started in a tight loop.
const revivalPause = 100 * time.Millisecond

// Scribe is a process that writes the log of a task whose parent is an engine's, and
// outlives the agent. It ends when the engine has closed both streams. It removes its
// alive pipe then, so a pipe that has no writer means that it was killed.
type Scribe struct {
	// Dir holds the pipes of this run alone, and is the caller's to remove.
	Dir      string
	TaskName string
	LogDir   model.HostPath
	Logs     model.LogPolicy
}

// Start returns the paths for the engine to write to. They are empty if logs are disabled.
func (s Scribe) Start() (stdout, stderr string, err error) {
	if s.Logs.Disabled {
		return "", "", nil
	}
	dir := stateDir(s.Dir)
	for _, name := range []string{stdoutPipe, stderrPipe, controlPipe, alivePipe} {
		if err := unix.Mkfifo(dir.path(name), 0o600); err != nil {
			return "", "", &fs.PathError{Op: "mkfifo", Path: dir.path(name), Err: err}
		}
	}
	if err := s.spawn(); err != nil {
		return "", "", fmt.Errorf("start the task's log writer: %w", err)
	}
	return dir.path(stdoutPipe), dir.path(stderrPipe), nil
}

func (s Scribe) spawn() error {
	dir := stateDir(s.Dir)
	cmd := &exec.Cmd{
		Path: self, Args: []string{"berth-log", s.TaskName}, Dir: "/",
		Env:         append(logSettings(s.TaskName, s.Logs), "_BERTH_SCRIBE=1", "ALIVE_PATH="+dir.path(alivePipe)),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	nextFD := func() int { return unix.Stderr + 1 + len(cmd.ExtraFiles) }
	for _, passed := range []struct {
		setting, path string
		flags         int
	}{
		{"LOG_DIR_FD", string(s.LogDir), unix.O_DIRECTORY | unix.O_NOFOLLOW},
		{"STDOUT_FD", dir.path(stdoutPipe), os.O_RDONLY | unix.O_NONBLOCK},
		{"STDERR_FD", dir.path(stderrPipe), os.O_RDONLY | unix.O_NONBLOCK},
		{"CONTROL_FD", dir.path(controlPipe), os.O_RDWR},
		{"ALIVE_FD", dir.path(alivePipe), os.O_RDWR},
	} {
		file, err := os.OpenFile(passed.path, passed.flags, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		cmd.Env = append(cmd.Env, fmt.Sprint(passed.setting, "=", nextFD()))
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	cmd.Env = append(cmd.Env, fmt.Sprint("FIRST_FOREIGN_FD=", nextFD()))
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

// Keep returns when the log is complete, or when ctx ends. Until then it replaces a
// scribe that was killed, as the task would block once its pipes are full.
func (s Scribe) Keep(ctx context.Context) {
	dir := stateDir(s.Dir)
	for {
		err := dir.await(ctx, alivePipe)
		if _, gone := os.Stat(dir.path(alivePipe)); errors.Is(gone, fs.ErrNotExist) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(revivalPause):
		}
		if err == nil {
			_ = s.spawn() // The next round tries again.
		}
	}
}

// Stop has the scribe write what its pipes hold, and waits for its end. It needs only Dir.
func (s Scribe) Stop(ctx context.Context) error {
	dir := stateDir(s.Dir)
	control, err := os.OpenFile(dir.path(controlPipe), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("stop the task's log writer: %w", err)
	}
	defer control.Close()
	if _, err = control.Write([]byte{0}); err == nil {
		err = dir.await(ctx, alivePipe)
	}
	if err != nil {
		return fmt.Errorf("stop the task's log writer: %w", err)
	}
	return nil
}
