package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A guard is a child that thaws file systems if the plugin dies, since the kernel does not.
// It is this program, run as "berth-thaw COUNT THREAD", with COUNT file systems open from
// descriptor 3 on. It writes a byte once it is ready, and a byte on its input dismisses it.
//
// Whatever runs a plugin kills its children as soon as it has ended. So the guard traces
// one thread of the plugin, and the kernel then holds back that end until the guard has gone.
// Where tracing is forbidden, it acts when its input closes, and may be killed first.
const guardName = "berth-thaw"

// During init the goroutine keeps its thread, as a tracer must.
func init() {
	if len(os.Args) != 3 || os.Args[0] != guardName {
		return
	}
	signal.Ignore(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGPIPE)
	count, _ := strconv.Atoi(os.Args[1])
	thread, _ := strconv.Atoi(os.Args[2])
	finish := func(dismissed bool) {
		for i := 0; i < count && !dismissed; i++ {
			_ = thaw(uintptr(3 + i))
		}
		os.Exit(0)
	}
	_, _, refused := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(thread), 0, unix.PTRACE_O_TRACEEXIT, 0, 0)
	_, _ = os.Stdout.Write([]byte{0})
	listen := func() {
		n, _ := os.Stdin.Read(make([]byte, 1))
		finish(n > 0)
	}
	if refused != 0 {
		listen()
	}
	go listen()
	awaitExit(thread)
	finish(false)
}

// awaitExit passes on a traced thread's signals until it begins to exit.
func awaitExit(thread int) {
	for {
		var state unix.WaitStatus
		_, err := unix.Wait4(thread, &state, unix.WALL, nil)
		switch event := int(state >> 16); {
		case errors.Is(err, unix.EINTR):
		case err != nil || state&0xff != 0x7f || event == unix.PTRACE_EVENT_EXIT:
			return
		case event == 0:
			_ = unix.PtraceCont(thread, int(state>>8))
		default:
			_ = unix.PtraceCont(thread, 0)
		}
	}
}

// startGuard returns once the guard is ready. It keeps the marks open, and so locked, for
// as long as it may thaw. The goroutine stays on the traced thread until it calls dismiss,
// so a freeze of its own is never under way when the guard acts.
func startGuard(roots, marks []*os.File) (dismiss func(), err error) {
	runtime.LockOSThread()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{guardName, strconv.Itoa(len(roots)), strconv.Itoa(unix.Gettid())}, Dir: "/",
		ExtraFiles: slices.Concat(roots, marks), SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	alive, noIn := cmd.StdinPipe()
	ready, noOut := cmd.StdoutPipe()
	dismiss = func() {
		if cmd.Process != nil {
			_, _ = alive.Write([]byte{0})
			_ = cmd.Wait()
		}
		runtime.UnlockOSThread()
	}
	if err = errors.Join(noIn, noOut); err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = io.ReadFull(ready, make([]byte, 1))
	}
	if err != nil {
		dismiss()
		return nil, fmt.Errorf("start the guard that thaws after a crash: %w", err)
	}
	return dismiss, nil
}
