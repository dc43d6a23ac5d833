package supervisor

import (
	"cmp"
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
	"github.com/berth-project/berth/internal/driver/conduit"
	"github.com/berth-project/berth/internal/model"
)

// Exec implements [driver.Process].
func (p *process) Exec(ctx context.Context, command driver.Command) (int, error) {
	if len(command.Args) == 0 {
		return 0, conduit.ErrNoProgram
	}
	visit := Visit{Args: command.Args, Size: conduit.FirstSize(ctx, command)}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	order, err := p.order()
	if err != nil {
		return 0, err
	}
	v := &visitor{}
	defer v.close()
	if err := v.start(p.run.Launcher, order); err != nil {
		return 0, fmt.Errorf("start the command's launcher: %w", err)
	}
	visiting, leave := context.WithCancel(ctx)
	defer leave()
	go func() {
		_ = json.NewEncoder(v.lifeline).Encode(visit) // A visitor that has gone tells no news.
		select {
		case <-visiting.Done():
		case <-p.ended:
		}
		_ = v.lifeline.Close()
	}()
	started, err := v.hear()
	if err != nil {
		return 0, cmp.Or(ctx.Err(), err)
	}
	var output conduit.Output
	if err := v.connect(visiting, command, &output); err != nil {
		return 0, err
	}
	ended, err := v.hear()
	if err != nil && len(p.group.Dirs) > 0 {
		err = errors.Join(err, p.group.KillSession(started.PID))
	}
	output.Finish(ctx)
	return ended.Code, cmp.Or(ctx.Err(), err)
}

// order opens the order that the supervisor holds. The PID was the supervisor's if that
// still lives afterwards.
func (p *process) order() (*os.File, error) {
	order, err := os.Open(p.run.Order)
	select {
	case <-p.ended:
	default:
		if alive, _ := p.dir.occupied(); alive && p.run.Order == "" {
			return nil, errors.New("the task was started by a version of Berth that cannot run commands in it; restart the task")
		} else if alive {
			return order, err
		}
	}
	_ = order.Close()
	return nil, driver.ErrEnded
}

// visitor is the agent's end of one.
type visitor struct {
	cmd  *exec.Cmd
	news *json.Decoder

	stdin, stdout, stderr, console, lifeline, reports *os.File
}

// start takes over the order.
func (v *visitor) start(launcher string, order *os.File) (err error) {
	var stdin, stdout, stderr, console, lifeline, reports *os.File
	defer func() { closeAll(stdin, stdout, stderr, console, lifeline, reports, order) }()
	var errs [6]error
	stdin, v.stdin, errs[0] = os.Pipe()
	v.stdout, stdout, errs[1] = os.Pipe()
	v.stderr, stderr, errs[2] = os.Pipe()
	lifeline, v.lifeline, errs[3] = os.Pipe()
	v.reports, reports, errs[4] = os.Pipe()
	v.console, console, errs[5] = socketPair()
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	v.news = json.NewDecoder(v.reports)
	v.cmd = &exec.Cmd{
		Path: self, Args: []string{launcher, visitArgument, "task"}, Dir: "/", Env: []string{"GOMAXPROCS=2"},
		Stdin: lifeline, Stdout: reports, ExtraFiles: []*os.File{stdin, stdout, stderr, console, order},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return v.cmd.Start()
}

func (v *visitor) hear() (n news, err error) {
	if err := v.news.Decode(&n); err != nil {
		return n, fmt.Errorf("the command's launcher ended early: %w", err)
	}
	if n.Error != "" {
		return n, errors.New(n.Error)
	}
	return n, nil
}

func (v *visitor) connect(ctx context.Context, command driver.Command, output *conduit.Output) error {
	if !command.Terminal {
		conduit.Feed(command, v.stdin, func() { _ = v.stdin.Close() })
		output.Copy(command.Stdout, v.stdout)
		output.Copy(command.Stderr, v.stderr)
		return nil
	}
	terminal, err := receiveFile(v.console)
	if err != nil {
		return fmt.Errorf("receive the command's terminal: %w", err)
	}
	conduit.Feed(command, terminal, nil)
	conduit.FollowSizes(ctx, command, func(size model.TerminalSize) {
		if raw, err := terminal.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
			})
		}
	})
	output.Copy(command.Stdout, terminal)
	return nil
}

// close returns once the visitor has gone.
func (v *visitor) close() {
	closeAll(v.lifeline)
	if v.cmd != nil && v.cmd.Process != nil {
		_, _ = io.Copy(io.Discard, v.reports)
		_ = v.cmd.Wait()
	}
	closeAll(v.stdin, v.stdout, v.stderr, v.console, v.reports)
}

// closeAll skips nil files.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func socketPair() (one, other *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(ends[0]), "console"), os.NewFile(uintptr(ends[1]), "console"), nil
}

// receiveFile takes a descriptor that has already been sent, and makes it non-blocking.
func receiveFile(socket *os.File) (*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(int(socket.Fd()), make([]byte, unix.PathMax), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return nil, cmp.Or(err, io.EOF)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, errors.Join(err, unix.Close(fds[0]))
	}
	return os.NewFile(uintptr(fds[0]), "terminal"), nil
}
