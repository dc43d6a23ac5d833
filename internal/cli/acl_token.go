package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

const tokenRoute = "/v1/acl/token/%s"

func tokenFlags(more ...cli.Flag) []cli.Flag {
	return append(more,
		&cli.StringFlag{Name: "name", Usage: "call the token `NAME`"},
		&cli.StringFlag{Name: "type", Usage: "the `TYPE`: client, or management for every right", Value: "client"},
		&cli.StringSliceFlag{Name: "policy", Usage: "give it the policy `NAME`; may be repeated"},
		jsonFlag())
}

func tokenCommands() *cli.Command {
	return group("token", "Make, examine and revoke tokens",
		clientCommand(&cli.Command{Name: "create", Usage: "Make a token, and print its secret", Flags: tokenFlags(
			&cli.DurationFlag{Name: "ttl", Usage: "let it expire after `DURATION`", DefaultText: "never"},
			&cli.BoolFlag{Name: "global", Usage: "accepted for scripts; there is one region"},
		)}, 0, 0, (*client).createToken),
		clientCommand(&cli.Command{Name: "update", Usage: "Change a token's name, type or policies", ArgsUsage: "ACCESSOR", Flags: tokenFlags()}, 1, 1,
			(*client).updateToken),
		clientCommand(&cli.Command{Name: "list", Usage: "List the tokens", Flags: []cli.Flag{jsonFlag()}}, 0, 0,
			func(c *client, ctx context.Context) error { return show(ctx, c, "/v1/acl/tokens", c.printTokens) }),
		clientCommand(&cli.Command{Name: "info", Usage: "Show a token", ArgsUsage: "ACCESSOR", Flags: []cli.Flag{jsonFlag()}}, 1, 1,
			func(c *client, ctx context.Context) error {
				return show(ctx, c, route(tokenRoute, c.arg(0)), c.printToken)
			}),
		clientCommand(&cli.Command{Name: "self", Usage: "Show your token", Flags: []cli.Flag{jsonFlag()}}, 0, 0,
			func(c *client, ctx context.Context) error { return show(ctx, c, "/v1/acl/token/self", c.printToken) }),
		clientCommand(&cli.Command{Name: "delete", Usage: "Revoke a token", ArgsUsage: "ACCESSOR"}, 1, 1,
			func(c *client, ctx context.Context) error { return c.deleteNamed(ctx, tokenRoute, "token") }),
	)
}

func (c *client) bootstrap(ctx context.Context) error {
	var request api.BootstrapRequest
	if c.arg(0) != "" {
		name, secret, err := c.readInput(c.arg(0))
		if err != nil {
			return err
		}
		if request.BootstrapSecret = strings.TrimSpace(string(secret)); request.BootstrapSecret == "" {
			return fmt.Errorf("%s is empty; it must hold a UUID", name)
		}
	}
	return c.written(put[*api.ACLToken](ctx, c, "/v1/acl/bootstrap", request))
}

func (c *client) createToken(ctx context.Context) error {
	if c.cmd.IsSet("ttl") && c.cmd.Duration("ttl") <= 0 {
		return errors.New("-ttl must be positive; leave it out for a token that never expires")
	}
	token := &api.ACLToken{
		Name: c.cmd.String("name"), Type: c.cmd.String("type"), Policies: c.cmd.StringSlice("policy"),
		Global: c.cmd.Bool("global"), ExpirationTTL: c.cmd.Duration("ttl"),
	}
	return c.written(put[*api.ACLToken](ctx, c, "/v1/acl/token", token))
}

func (c *client) updateToken(ctx context.Context) error {
	token, err := get[*api.ACLToken](ctx, c, route(tokenRoute, c.arg(0)))
	if err != nil {
		return err
	}
	if c.cmd.IsSet("name") {
		token.Name = c.cmd.String("name")
	}
	if c.cmd.IsSet("type") {
		token.Type = c.cmd.String("type")
	}
	if c.cmd.IsSet("policy") || token.Type == "management" {
		token.Policies = c.cmd.StringSlice("policy")
	}
	return c.written(put[*api.ACLToken](ctx, c, route(tokenRoute, c.arg(0)), token))
}

func (c *client) written(token *api.ACLToken, err error) error {
	switch {
	case err != nil:
		return err
	case c.cmd.Bool("json"):
		return printJSON(c.out, token)
	}
	if c.printToken(token); token.SecretID != "" {
		fmt.Fprintln(c.err, "\nKeep the secret now: Berth stores only its hash, and cannot show it again.")
	}
	return nil
}

func expiry(t *api.ACLToken) string {
	switch at := t.ExpirationTime; {
	case at == nil:
		return "never"
	case at.Before(time.Now()):
		return moment(*at) + " (expired)"
	default:
		return moment(*at)
	}
}

func (c *client) printToken(t *api.ACLToken) {
	c.fields(row{"Accessor ID", t.AccessorID}, row{"Secret ID", t.SecretID}, row{"Name", t.Name}, row{"Type", t.Type},
		row{"Policies", strings.Join(t.Policies, ", ")}, row{"Created", moment(t.CreateTime)}, row{"Expires", expiry(t)})
}

func (c *client) printTokens(all []*api.ACLToken) {
	var rows []row
	for _, t := range all {
		rows = append(rows, row{t.AccessorID, t.Name, t.Type, strings.Join(t.Policies, ", "), expiry(t)})
	}
	c.listing("tokens", row{"Accessor ID", "Name", "Type", "Policies", "Expires"}, rows)
}
