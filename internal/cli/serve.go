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
	"github.com/berth-project/berth/internal/plugin/nfs"
)

func agentCommand() *cli.Command {
	var flags daemon.ConfigFlags
	return &cli.Command{
		Name:  "agent",
		Usage: "Run a server, a node or both",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dev", Destination: &flags.Dev, Usage: "run a server, a node and the plugin \"local\", with everything allowed"},
			&cli.StringSliceFlag{Name: "config", Destination: &flags.Paths, Usage: "read the file or directory at `PATH`"},
			&cli.StringFlag{Name: "data-dir", Destination: &flags.DataDir, Usage: "keep state in `DIR` (default with -dev: a temporary one)"},
			&cli.StringFlag{Name: "node", Destination: &flags.Name, Usage: "the node's `NAME` (default: the host name)"},
			&cli.StringFlag{Name: "dc", Destination: &flags.Datacenter, Usage: "the `NAME` of the datacenter (default: dc1)"},
			&cli.StringFlag{Name: "bind", Destination: &flags.BindAddr, Usage: "listen on this `IP` address (default: 127.0.0.1)"},
			&cli.StringFlag{Name: "log-level", Destination: &flags.LogLevel, Usage: "the `LEVEL`: debug, info, warn or error (default: info)"},
			&cli.BoolFlag{Name: "insecure", Destination: &flags.Insecure, Usage: "allow the API beyond loopback without ACLs or TLS"},
			&cli.BoolFlag{Name: "force-new-cluster", Destination: &flags.ForceNewCluster, Usage: "after the other servers are lost for good, make this one a cluster of its own"},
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
			endpointFlag(&config.Endpoint),
			&cli.StringFlag{Name: "dir", Destination: &config.Dir, Sources: cli.EnvVars("BERTH_PLUGIN_DIR"), Usage: "keep the volumes in `DIR`"},
			nodeIDFlag(&config.NodeID),
		},
		Action: func(ctx context.Context, c *cli.Command) (err error) {
			if err := checkArgs(c, 0, 0); err != nil {
				return err
			}
			if config.Endpoint == "" || config.Dir == "" {
				return usageError(c, "outside a task with a csi_plugin block, pass -endpoint and -dir")
			}
			if config.NodeID, err = nodeID(config.NodeID); err != nil {
				return err
			}
			config.Log = slog.New(slog.NewTextHandler(c.Root().ErrWriter, nil))
			ctx, stop := untilSignal(ctx)
			defer stop()
			return local.Serve(ctx, config)
		},
	}
}

func csiNFSCommand() *cli.Command {
	config := nfs.Config{Version: daemon.Version}
	return &cli.Command{
		Name:  "nfs",
		Usage: "Serve volumes that are directories on an NFS export",
		Flags: []cli.Flag{
			endpointFlag(&config.Endpoint),
			&cli.StringFlag{Name: "server", Destination: &config.Server, Usage: "keep the volumes in `HOST:/EXPORT`"},
			&cli.StringFlag{Name: "mount-options", Destination: &config.MountOptions, Usage: "`OPTIONS` for every mount, as in vers=4.1,noatime"},
			&cli.StringFlag{Name: "on-delete", Destination: &config.OnDelete, Usage: "the `ACTION` for a new volume's data when it is deleted: delete or retain (default: delete)"},
			&cli.DurationFlag{Name: "timeout", Destination: &config.Timeout, Value: nfs.DefaultTimeout, Usage: "how long a call waits for the server, as a `DURATION`"},
			nodeIDFlag(&config.NodeID),
		},
		Action: func(ctx context.Context, c *cli.Command) (err error) {
			if err := checkArgs(c, 0, 0); err != nil {
				return err
			}
			if config.Server == "" {
				return usageError(c, "pass -server HOST:/EXPORT")
			}
			if config.Endpoint == "" {
				return usageError(c, "outside a task with a csi_plugin block, pass -endpoint")
			}
			if config.NodeID, err = nodeID(config.NodeID); err != nil {
				return err
			}
			config.Log = slog.New(slog.NewTextHandler(c.Root().ErrWriter, nil))
			ctx, stop := untilSignal(ctx)
			defer stop()
			return nfs.Serve(ctx, config)
		},
	}
}

func endpointFlag(destination *string) cli.Flag {
	return &cli.StringFlag{Name: "endpoint", Destination: destination, Sources: cli.EnvVars("CSI_ENDPOINT"), Usage: "listen on the socket at this `URL`, as in unix:///csi/csi.sock"}
}

func nodeIDFlag(destination *string) cli.Flag {
	return &cli.StringFlag{Name: "node-id", Destination: destination, Usage: "the plugin's `NAME` for this node (default: the host name)"}
}

// nodeID returns the flag's value, or else the host name.
func nodeID(flag string) (string, error) {
	if flag != "" {
		return flag, nil
	}
	name, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("pass -node-id, since the host name is unknown: %w", err)
	}
	return name, nil
}

// untilSignal ends the context at the first interrupt. A second one kills the process.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
