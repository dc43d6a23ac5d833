package cli

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func jobDispatchCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "dispatch", Usage: "Run a parameterized job once, and follow it until it runs", ArgsUsage: "JOB [FILE]",
		Description: "JOB is a whole ID, not a prefix. FILE holds the payload, or is - for standard input.",
		Flags: append(followFlags(),
			&cli.StringSliceFlag{Name: "meta", Usage: "set a meta key, as `KEY=VALUE`"},
			&cli.StringFlag{Name: "idempotency-token", Usage: "make no second child with this `TOKEN`"},
		),
	}, 1, 2, (*client).dispatchJob)
}

func (c *client) dispatchJob(ctx context.Context) (err error) {
	request := api.JobDispatchRequest{JobID: c.arg(0), Meta: map[string]string{}}
	for _, pair := range c.cmd.StringSlice("meta") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("-meta %s has no value; write KEY=VALUE", key)
		}
		request.Meta[key] = value
	}
	if c.arg(1) != "" {
		if _, request.Payload, err = c.readInput(c.arg(1)); err != nil {
			return err
		}
	}
	query := "?idempotency_token=" + url.QueryEscape(c.cmd.String("idempotency-token"))
	child, err := put[api.JobDispatchResponse](ctx, c, route("/v1/job/%s/dispatch", c.arg(0))+query, &request)
	if err != nil {
		return c.exactly(ctx, "/v1/jobs", c.arg(0), err)
	}
	c.say("Dispatched job %q", child.DispatchedJobID)
	if c.cmd.Bool("detach") {
		return nil
	}
	return c.followRun(ctx, child.DispatchedJobID, nomadcompat.SubmittedView{}, false)
}
