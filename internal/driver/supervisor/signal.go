package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// fatalBit asks the supervisor to kill the task, and to record the signal as the cause.
	fatalBit = 0x80
	// lastSignal is SIGRTMAX.
	lastSignal = 64
)

// Signal goes through the supervisor, which as the parent cannot hit a reused PID.
func (p *process) Signal(signal syscall.Signal) error {
	if signal < 1 || signal > lastSignal {
		return fmt.Errorf("there is no signal %d", signal)
	}
	order := byte(signal)
	if NeedsKill(p.run.PID, signal) {
		order |= fatalBit
	}
	_, err := p.control.Write([]byte{order})
	if err != nil && !errors.Is(err, os.ErrClosed) && !errors.Is(err, os.ErrInvalid) {
		return fmt.Errorf("signal the task: %w", err)
	}
	return nil
}

// NeedsKill reports whether a process has to be killed in a signal's name: the signal
// would end an ordinary process, but the kernel shields the first process of a PID
// namespace from those that it does not handle.
func NeedsKill(pid int, signal syscall.Signal) bool {
	return terminates(signal) && shielded(pid, signal)
}

// terminates reports whether the default action of a signal ends a process.
func terminates(signal syscall.Signal) bool {
	switch signal {
	case unix.SIGCHLD, unix.SIGCONT, unix.SIGURG, unix.SIGWINCH, unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU:
		return false
	default:
		return true
	}
}

// shielded reports whether the kernel would drop the signal only because the process
// is the first of its namespace. During sigwait, as in tini, the awaited signals show
// as unblocked; the second look catches a process that has just left that call.
func shielded(pid int, signal syscall.Signal) bool {
	return unpreparedInit(pid, signal) && !inSigwait(pid) && unpreparedInit(pid, signal)
}

// unpreparedInit reports whether a process is number 1 of its namespace, and neither
// blocks, ignores nor catches the signal.
func unpreparedInit(pid int, signal syscall.Signal) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return false
	}
	first := false
	for line := range strings.Lines(string(status)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
		case "NSpid":
			first = strings.HasSuffix(value, "\t1")
		case "SigBlk", "SigIgn", "SigCgt":
			mask, err := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
			if err != nil || mask&(1<<(signal-1)) != 0 {
				return false
			}
		}
	}
	return first
}

func inSigwait(pid int) bool {
	call, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))
	return strings.HasPrefix(string(call), strconv.Itoa(unix.SYS_RT_SIGTIMEDWAIT)+" ")
}
