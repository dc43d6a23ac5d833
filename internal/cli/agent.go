package cli

import (
	"context"
	"log/slog"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/daemon"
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
			p := printerOf(c)
			config, err := p.loadConfig(flags)
			if err != nil {
				return err
			}
			ctx, stop := untilSignal(ctx)
			defer stop()
			return daemon.Run(ctx, config, slog.New(slog.NewTextHandler(p.err, &slog.HandlerOptions{Level: config.LogLevel})), p.out)
		},
	}
}

// loadConfig prints the warnings even if it fails.
func (p printer) loadConfig(flags daemon.ConfigFlags) (daemon.Config, error) {
	config, warnings, err := daemon.LoadConfig(flags)
	for _, warning := range warnings {
		p.warn(warning)
	}
	return config, err
}
