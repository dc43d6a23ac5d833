package cli

import (
	"context"

	"github.com/urfave/cli/v3"
)

func systemCommands() *cli.Command {
	return group("system", "Tidy the cluster's state", clientCommand(&cli.Command{
		Name: "gc", Usage: "Collect what has ended now, whatever its age",
		Description: "That is finished allocations with their logs, evaluations, dead batch jobs, and down nodes that hold nothing.",
	}, 0, 0, func(c *client, ctx context.Context) error {
		_, err := put[struct{}](ctx, c, "/v1/system/gc", struct{}{})
		return err
	}))
}
