package rawexec

import (
	"fmt"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/account"
	"github.com/berth-project/berth/internal/driver/supervisor"
)

func enter(order supervisor.Order[account.Account], visit supervisor.Visit) (int, error) {
	stdio, env := visit.Stdio, visit.Environment(order.Details.Environment(order.Task.Env))
	if visit.Console == nil {
		return spawn(&order, visit.Args, env, stdio, &syscall.SysProcAttr{})
	}
	master, terminal, err := pty.Open()
	if err != nil {
		return 0, fmt.Errorf("make a terminal: %w", err)
	}
	defer master.Close()
	defer terminal.Close()
	if err := pty.Setsize(master, &pty.Winsize{Rows: visit.Size.Rows, Cols: visit.Size.Columns}); err != nil {
		return 0, fmt.Errorf("size the terminal: %w", err)
	}
	if err := unix.Sendmsg(int(visit.Console.Fd()), []byte("terminal"), unix.UnixRights(int(master.Fd())), nil, 0); err != nil {
		return 0, fmt.Errorf("pass on the terminal: %w", err)
	}
	if err := terminal.Chown(order.Details.UID, -1); err != nil {
		return 0, fmt.Errorf("give the command its terminal: %w", err)
	}
	stdio = supervisor.Stdio{In: terminal, Out: terminal, Err: terminal}
	return spawn(&order, visit.Args, env, stdio, &syscall.SysProcAttr{Setctty: true})
}
