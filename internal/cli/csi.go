package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/daemon"
	"github.com/berth-project/berth/internal/plugin/local"
	"github.com/berth-project/berth/internal/plugin/nfs"
)

func csiLocalCommand() *cli.Command {
	config := local.Config{Version: daemon.Version}
	return &cli.Command{
		Name:  "local",
		Usage: "Serve volumes that are sparse files on loop devices",
		Flags: []cli.Flag{
			endpointFlag(&config.Endpoint),
			&cli.StringFlag{Name: "dir", Destination: &config.Dir, Sources: cli.EnvVars("BERTH_PLUGIN_DIR"), Usage: "keep the volumes in `DIR`"},
			nodeIDFlag(),
		},
		Action: func(ctx context.Context, c *cli.Command) error {
			if err := checkArgs(c, 0, 0); err != nil {
				return err
			}
			if config.Endpoint == "" || config.Dir == "" {
				return usageError(c, "outside a task with a csi_plugin block, pass -endpoint and -dir")
			}
			return servePlugin(ctx, c, func(ctx context.Context, node string, log *slog.Logger) error {
				config.NodeID, config.Log = node, log
				return local.Serve(ctx, config)
			})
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
			nodeIDFlag(),
		},
		Action: func(ctx context.Context, c *cli.Command) error {
			if err := checkArgs(c, 0, 0); err != nil {
				return err
			}
			if config.Server == "" {
				return usageError(c, "pass -server HOST:/EXPORT")
			}
			if config.Endpoint == "" {
				return usageError(c, "outside a task with a csi_plugin block, pass -endpoint")
			}
			return servePlugin(ctx, c, func(ctx context.Context, node string, log *slog.Logger) error {
				config.NodeID, config.Log = node, log
				return nfs.Serve(ctx, config)
			})
		},
	}
}

func endpointFlag(destination *string) cli.Flag {
	return &cli.StringFlag{Name: "endpoint", Destination: destination, Sources: cli.EnvVars("CSI_ENDPOINT"), Usage: "listen on the socket at this `URL`, as in unix:///csi/csi.sock"}
}

func nodeIDFlag() cli.Flag {
	return &cli.StringFlag{Name: "node-id", Usage: "the plugin's `NAME` for this node (default: the host name)"}
}

// servePlugin serves until an interrupt, under the name in -node-id or else the host's.
func servePlugin(ctx context.Context, c *cli.Command, serve func(ctx context.Context, node string, log *slog.Logger) error) (err error) {
	node := c.String("node-id")
	if node == "" {
		if node, err = os.Hostname(); err != nil {
			return fmt.Errorf("pass -node-id, since the host name is unknown: %w", err)
		}
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	return serve(ctx, node, slog.New(slog.NewTextHandler(c.Root().ErrWriter, nil)))
}
