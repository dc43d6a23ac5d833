package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/daemon"
	"github.com/berth-project/berth/internal/plugin/local"
)

func agentCommand() *cli.Command {
	var flags daemon.ConfigFlags
	return &cli.Command{
		Name:  "agent",
		Usage: "Run a server and a node",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dev", Destination: &flags.Dev, Usage: "run a server, a node and the plugin \"local\", with everything allowed"},
			&cli.StringSliceFlag{Name: "config", Destination: &flags.Paths, Usage: "read the file or directory at `PATH`"},
			&cli.StringFlag{Name: "data-dir", Destination: &flags.DataDir, Usage: "keep state in `DIR` (default with -dev: a temporary one)"},
			&cli.StringFlag{Name: "node", Destination: &flags.Name, Usage: "the node's `NAME` (default: the host name)"},
			&cli.StringFlag{Name: "dc", Destination: &flags.Datacenter, Usage: "the `NAME` of the datacenter (default: dc1)"},
			&cli.StringFlag{Name: "bind", Destination: &flags.BindAddr, Usage: "serve the API on this `IP` address (default: 127.0.0.1)"},
			&cli.StringFlag{Name: "log-level", Destination: &flags.LogLevel, Usage: "the `LEVEL`: debug, info, warn or error (default: info)"},
			&cli.BoolFlag{Name: "insecure", Destination: &flags.Insecure, Usage: "allow the API, which has no authentication, beyond loopback"},
		},
		Action: func(ctx context.Context, c *cli.Command) error {
			if err := checkArgs(c, 0, 0); err != nil {
				return err
			}
			p := printer{out: c.Root().Writer, err: c.Root().ErrWriter}
			config, warnings, err := daemon.LoadConfig(flags)
			for _, warning := range warnings {
				p.warn(warning)
			}
			if err != nil {
				return err
			}
			ctx, stop := untilSignal(ctx)
			defer stop()
			return daemon.Run(ctx, config, slog.New(slog.NewTextHandler(p.err, &slog.HandlerOptions{Level: config.LogLevel})), p.out)
		},
	}
}

func csiLocalCommand() *cli.Command {
	config := local.Config{Version: daemon.Version}
	return &cli.Command{
		Name:  "local",
		Usage: "Serve volumes that are sparse files on loop devices",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "endpoint", Destination: &config.Endpoint, Sources: cli.EnvVars("CSI_ENDPOINT"), Usage: "listen on the socket at this `URL`, as in unix:///csi/csi.sock"},
			&cli.StringFlag{Name: "dir", Destination: &config.Dir, Sources: cli.EnvVars("BERTH_PLUGIN_DIR"), Usage: "keep the volumes in `DIR`"},
			&cli.StringFlag{Name: "node-id", Destination: &config.NodeID, Usage: "the plugin's `NAME` for this node (default: the host name)"},
		},
		Action: func(ctx context.Context, c *cli.Command) (err error) {
			if err := checkArgs(c, 0, 0); err != nil {
				return err
			}
			if config.Endpoint == "" || config.Dir == "" {
				return usageError(c, "outside a task with a csi_plugin block, pass -endpoint and -dir")
			}
			if config.NodeID == "" {
				if config.NodeID, err = os.Hostname(); err != nil {
					return fmt.Errorf("pass -node-id, since the host name is unknown: %w", err)
				}
			}
			config.Log = slog.New(slog.NewTextHandler(c.Root().ErrWriter, nil))
			ctx, stop := untilSignal(ctx)
			defer stop()
			return local.Serve(ctx, config)
		},
	}
}

// untilSignal ends the context at the first interrupt. A second one kills the process.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
