package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"
)

// commandExit is an error that ends berth silently with the code of a task's command.
type commandExit int

func (e commandExit) Error() string { return fmt.Sprintf("the command ended with code %d", int(e)) }

func allocExecCommand() *cli.Command {
	c := clientCommand(&cli.Command{
		Name: "exec", Usage: "Run a command inside a running task", ArgsUsage: "ALLOCATION COMMAND [ARGUMENT…]",
		StopOnNthArg: new(1),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "task", Usage: "the task's `NAME`, if the group has several"},
			&cli.BoolFlag{Name: "job", Usage: "take a job instead of an allocation, and use its newest running allocation"},
			&cli.BoolFlag{Name: "i", Value: true, Usage: "pass on standard input"},
			&cli.BoolFlag{Name: "t", HideDefault: true, Usage: "give the command a terminal (default: if berth runs in one)"},
		},
	}, 2, math.MaxInt, nil)
	// Unlike other commands' arguments, those of the task's command may be empty.
	c.Action = func(ctx context.Context, c *cli.Command) error {
		if c.Args().Get(0) == "" || c.Args().Get(1) == "" {
			return usageError(c, "expected %s", c.ArgsUsage)
		}
		connected, err := newClient(c)
		if err != nil {
			return err
		}
		return connected.allocExec(ctx)
	}
	return c
}

func (c *client) allocExec(ctx context.Context) error {
	keyboard, screen := terminalOf(c.stdin), terminalOf(c.out)
	terminal := c.cmd.Bool("t") || !c.cmd.IsSet("t") && c.cmd.Bool("i") && keyboard != nil && screen != nil
	stdin := c.stdin
	if !c.cmd.Bool("i") {
		if terminal {
			return usageError(c.cmd, "-t needs -i")
		}
		stdin = strings.NewReader("")
	}
	a, task, err := c.chosenTask(ctx, c.cmd.String("task"), api.AllocClientStatusRunning)
	if err != nil {
		return err
	}
	// The terminal must be restored, whatever ends the session.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	var sizes chan api.TerminalSize
	if terminal && keyboard != nil {
		cooked, err := term.MakeRaw(int(keyboard.Fd()))
		if err != nil {
			return fmt.Errorf("set up the terminal: %w", err)
		}
		defer func() { _ = term.Restore(int(keyboard.Fd()), cooked) }()
		sizes = make(chan api.TerminalSize)
		go watchSize(ctx, keyboard, sizes)
	}
	code, err := c.api.Allocations().Exec(ctx, &a.Allocation, task, terminal, c.cmd.Args().Tail(), stdin, c.out, c.err, sizes, c.queryOptions(ctx))
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted; the command is killed")
	case err != nil:
		return c.explain(err)
	case code != 0:
		return commandExit(code)
	}
	return nil
}

// watchSize sends the terminal's size now and at each change, until ctx ends.
func watchSize(ctx context.Context, terminal *os.File, sizes chan<- api.TerminalSize) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	defer signal.Stop(changed)
	for ctx.Err() == nil {
		if width, height, err := term.GetSize(int(terminal.Fd())); err == nil {
			select {
			case sizes <- api.TerminalSize{Height: height, Width: width}:
			case <-ctx.Done():
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
