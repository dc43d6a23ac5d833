// Package cli is the berth command. Apart from the commands that start an agent or
// a plugin, it is a client of the HTTP API like any other.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/problem"
)

// The exit codes.
const (
	exitOK     = 0
	exitFailed = 1
	// exitWaiting means that the request stands, but has not taken effect yet.
	exitWaiting = 2
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// stillWaiting is an error that ends the command with [exitWaiting].
type stillWaiting string

func (e stillWaiting) Error() string { return string(e) }

// Run runs the command line, whose first word is the program, and returns the exit code.
func Run(ctx context.Context, args []string, streams Streams) int {
	root, args := rootCommand(), neverRun(args)
	enableCompletion(root, args)
	root.Reader, root.Writer, root.ErrWriter = streams.In, streams.Out, streams.Err
	err := root.Run(ctx, args)
	if waiting, ok := errors.AsType[stillWaiting](err); ok {
		fmt.Fprintln(streams.Err, plain(string(waiting)))
		return exitWaiting
	}
	if code, ok := errors.AsType[commandExit](err); ok {
		return int(code)
	}
	if err != nil {
		fmt.Fprintln(streams.Err, "Error:", plain(err.Error()))
		return exitFailed
	}
	return exitOK
}

func rootCommand() *cli.Command {
	root := group("berth", "Run Nomad job files on CSI volumes",
		agentCommand(), whyCommand(), doctorCommand(),
		group("job", "Run, stop and examine jobs",
			jobRunCommand(), jobValidateCommand(), jobStatusCommand(), jobStopCommand(), jobRestartCommand(), jobInspectCommand(),
			jobPlanCommand(), jobHistoryCommand(), jobRevertCommand(), jobScaleCommand(), jobPromoteCommand(),
			jobEvalCommand(), jobDeploymentsCommand(), jobAllocsCommand(), jobPeriodicCommands(), jobDispatchCommand()),
		group("alloc", "Examine, restart and stop allocations", allocRestartCommand(), allocSignalCommand(), allocStopCommand(),
			allocStatusCommand(), allocChecksCommand(), allocLogsCommand(), allocExecCommand(), allocFSCommand()),
		deploymentCommands(), evalCommands(),
		group("node", "Examine, drain and fence nodes",
			nodeStatusCommand(), nodeDrainCommand(), nodeEligibilityCommand(), nodeFenceCommand(), nodePurgeCommand()),
		serviceCommands(),
		group("plugin", "Examine and try CSI plugins", pluginStatusCommand(), pluginCheckCommand()),
		group("volume", "Create, examine and delete volumes",
			volumeCreateCommand(), volumeRegisterCommand(), volumeStatusCommand(), volumeTraceCommand(), volumeAcceptCommand(),
			volumeExportCommand(), volumeImportCommand(),
			volumeDetachCommand(), volumeDeregisterCommand(), volumeDeleteCommand(), volumeSnapshotCommands()),
		namespaceCommands(), aclCommands(), systemCommands(),
		varCommands(),
		group("server", "List and remove servers", serverMembersCommand(), serverRemoveCommand()),
		group("operator", "Look after the cluster's state",
			group("snapshot", "Save and restore the state", snapshotSaveCommand(), snapshotRestoreCommand(), snapshotInspectCommand()), rootKeyCommands()),
		tlsCommands(),
		group("csi", "Serve a built-in CSI plugin", csiLocalCommand(), csiNFSCommand()),
		&cli.Command{Name: "version", Usage: "Print the version", Action: printVersion},
	)
	for _, shortcut := range []*cli.Command{jobRunCommand(), jobStopCommand(), jobStatusCommand(), jobValidateCommand(), jobPlanCommand()} {
		shortcut.Category = "Short for `berth job …`"
		root.Commands = append(root.Commands, shortcut)
	}
	root.Flags = []cli.Flag{&cli.BoolFlag{Name: "version", Aliases: []string{"v"}, Usage: "print the version", Local: true}}
	root.ExitErrHandler = func(context.Context, *cli.Command, error) {} // The default one exits.
	_ = root.Walk(func(c *cli.Command) error {
		c.OnUsageError = func(_ context.Context, c *cli.Command, err error, _ bool) error { return usageError(c, "%v", err) }
		c.DisableSliceFlagSeparator = true       // A variable's value may hold commas.
		c.HideHelpCommand = len(c.Commands) == 0 // A job may be called "help".
		return nil
	})
	return root
}

// group is a command that only holds others.
func group(name, usage string, commands ...*cli.Command) *cli.Command {
	return &cli.Command{Name: name, Usage: usage, Commands: commands, Action: func(ctx context.Context, c *cli.Command) error {
		switch {
		case c.Args().Present():
			var names []string
			for _, known := range commands {
				names = append(names, known.Name)
			}
			return fmt.Errorf("`%s` has no command %q%s", c.FullName(), c.Args().First(), problem.Suggest(c.Args().First(), names))
		case c != c.Root():
			return cli.ShowSubcommandHelp(c)
		case c.Bool("version"):
			return printVersion(ctx, c)
		default:
			return cli.ShowRootCommandHelp(c)
		}
	}}
}

func usageError(c *cli.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see `%s -help`", fmt.Sprintf(format, args...), c.FullName())
}

// checkArgs wants from least to most arguments, none of them empty: an empty ID is a
// prefix of everything, and most often an unset shell variable.
func checkArgs(c *cli.Command, least, most int) error {
	switch args := c.Args().Slice(); {
	case len(args) > 0 && most == 0:
		return usageError(c, "unexpected argument %q", args[0])
	case len(args) < least || len(args) > most:
		return usageError(c, "expected %s", c.ArgsUsage)
	case slices.Contains(args, ""):
		return usageError(c, "an argument is empty")
	}
	return nil
}

// untilSignal ends the context at the first interrupt. A second one kills the process.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
