package cli

import (
	"context"

	"github.com/urfave/cli/v3"
)

func nodeFenceCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "fence", Usage: "Attest that a node's machine is off, so that its volumes move", ArgsUsage: "NODE",
		Description: "Turn the machine off first. If it still runs, its tasks and their replacements may write at the same time.",
		Flags:       []cli.Flag{yesFlag()},
	}, 1, 1, func(c *client, ctx context.Context) error {
		return c.giveUpNode(ctx, "/v1/node/%s/fence", "Node %s is fenced; its volumes are free to move")
	})
}

func nodePurgeCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "purge", Usage: "Forget a node that is down and will not return", ArgsUsage: "NODE",
	}, 1, 1, func(c *client, ctx context.Context) error {
		return c.giveUpNode(ctx, "/v1/node/%s/purge", "Node %s is forgotten")
	})
}

func (c *client) giveUpNode(ctx context.Context, pattern, outcome string) error {
	id, err := c.exactNode(ctx)
	if err == nil {
		_, err = put[struct{}](ctx, c, route(pattern, id), struct{}{})
	}
	if err == nil {
		c.say(outcome, c.arg(0))
	}
	return err
}
