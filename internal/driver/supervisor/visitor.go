package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/conduit"
	"github.com/berth-project/berth/internal/model"
)

// A visitor is the launcher's program in another role: it is the parent of one command
// inside a task. It reads a [Visit] from its standard input, and kills the command when
// that input ends, as it does with the agent. It writes [news] to its standard output.
const visitArgument = "visit"

// The descriptors that a visitor inherits.
const (
	visitStdinFD = 3 + iota
	visitStdoutFD
	visitStderrFD
	visitConsoleFD
	visitOrderFD
)

// Visit is a command to be run inside a task.
type Visit struct {
	Args []string
	// Size is zero for a command without a terminal.
	Size model.TerminalSize
	// Stdio is for a command without a terminal.
	Stdio Stdio `json:"-"`
	// Console is nil without a terminal. The master end of that is to be sent to this socket.
	Console *os.File `json:"-"`
}

// Environment completes the task's environment for the command.
func (v Visit) Environment(env []string) []string {
	if v.Console == nil || slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "TERM=") }) {
		return env
	}
	return append(env, conduit.TerminalType)
}

// news comes once with the command's PID or an error, and once more with its code.
type news struct {
	PID   int    `json:",omitempty"`
	Code  int    `json:",omitempty"`
	Error string `json:",omitempty"`
}

func (l Launcher[D]) visit(tell *json.Encoder) error {
	if err := disinherit(); err != nil {
		return err
	}
	var order Order[D]
	var visit Visit
	if err := errors.Join(
		json.NewDecoder(os.NewFile(visitOrderFD, "order")).Decode(&order), json.NewDecoder(os.Stdin).Decode(&visit),
	); err != nil {
		return fmt.Errorf("read the command: %w", err)
	}
	visit.Stdio = Stdio{os.NewFile(visitStdinFD, "stdin"), os.NewFile(visitStdoutFD, "stdout"), os.NewFile(visitStderrFD, "stderr")}
	if visit.Size != (model.TerminalSize{}) {
		visit.Console = os.NewFile(visitConsoleFD, "console")
	}
	pid, err := l.Enter(order, visit)
	if err != nil {
		return err
	}
	for _, file := range []*os.File{visit.Stdio.In, visit.Stdio.Out, visit.Stdio.Err, visit.Console} {
		_ = file.Close()
	}
	var killing sync.Mutex
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		killing.Lock()
		defer killing.Unlock()
		_ = order.Cgroup.KillSession(pid)
		_ = unix.Kill(pid, unix.SIGKILL) // A privileged command may have left the cgroup.
	}()
	_ = tell.Encode(news{PID: pid}) // Without an agent, the input has ended too.
	// The command is not reaped while it is being killed, so its PID cannot be another's.
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	killing.Lock()
	var status unix.WaitStatus
	if _, err := unix.Wait4(pid, &status, 0, nil); err != nil {
		return os.NewSyscallError("wait for the command", err)
	}
	if status.Signaled() {
		return tell.Encode(news{Code: 128 + int(status.Signal())})
	}
	return tell.Encode(news{Code: status.ExitStatus()})
}
