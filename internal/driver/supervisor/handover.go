package supervisor

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// What a log policy means by zero.
const (
	defaultMaxFiles  = 10
	defaultFileBytes = 10 << 20
)

// none stands for a descriptor that the supervisor does not get.
const none = -1

// handover is what the launcher passes on to supervise.c.
type handover struct {
	task *driver.Task
	// stdio holds the task's ends of the pipes.
	stdio Stdio
	// order is only held open by the supervisor.
	order *os.File

	exit, logDir, stdout, stderr int
}

func prepareHandover(task *driver.Task) (*handover, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	h := &handover{task: task, stdio: Stdio{null, null, null}, logDir: none, stdout: none, stderr: none}
	if h.exit, err = reserveExit(stateDir(task.StateDir)); err != nil {
		return nil, err
	}
	if task.Logs.Disabled {
		return h, nil
	}
	// An earlier run may have put a link in the directory's place.
	h.logDir, err = unix.Open(string(task.LogDir), unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the log directory %s: %w", task.LogDir, err)
	}
	if h.stdout, h.stdio.Out, err = outputPipe(); err != nil {
		return nil, err
	}
	if h.stderr, h.stdio.Err, err = outputPipe(); err != nil {
		return nil, err
	}
	return h, nil
}

func outputPipe() (read int, write *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return none, nil, os.NewSyscallError("pipe", err)
	}
	return ends[0], os.NewFile(uintptr(ends[1]), "output"), nil
}

// becomeSupervisor returns only if it fails. It must run on the thread that started
// the task: the end of that thread would trigger the parent-death signal.
func (h *handover) becomeSupervisor(pid int) error {
	env := append(logSettings(h.task.Name, h.task.Logs), "_BERTH_SUPERVISOR=1", fmt.Sprint("TASK_PID=", pid))
	for name, fd := range map[string]int{
		"STARTING_FD": startingFD, "ALIVE_FD": aliveFD, "CONTROL_FD": controlFD, "EXIT_FD": h.exit,
		"LOG_DIR_FD": h.logDir, "STDOUT_FD": h.stdout, "STDERR_FD": h.stderr, "ORDER_FD": int(h.order.Fd()),
	} {
		env = append(env, fmt.Sprint(name, "=", fd))
		if fd == none {
			continue
		}
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0); err != nil {
			return fmt.Errorf("pass %s to the supervisor: %w", name, err)
		}
	}
	return fmt.Errorf("become the task's supervisor: %w", unix.Exec(self, []string{"berth-task", h.task.ID}, env))
}

// logSettings are what open_log in setting.h reads, apart from the descriptors.
func logSettings(taskName string, policy model.LogPolicy) []string {
	return []string{
		fmt.Sprint("LOG_MAX_FILES=", cmp.Or(max(policy.MaxFiles, 0), defaultMaxFiles)),
		fmt.Sprint("LOG_FILE_BYTES=", cmp.Or(max(policy.FileBytes, 0), defaultFileBytes)),
		"STDOUT_PREFIX=" + taskName + ".stdout.",
		"STDERR_PREFIX=" + taskName + ".stderr.",
	}
}
