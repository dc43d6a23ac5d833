package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/model"
)

const defaultAddress = "http://127.0.0.1:4646"

// client is one command's connection to an agent, and to its user.
type client struct {
	printer
	cmd       *cli.Command
	stdin     io.Reader
	api       *api.Client
	address   string
	namespace string
	token     string
}

// clientCommand completes a command that talks to an agent and takes from least to most arguments.
func clientCommand(c *cli.Command, least, most int, action func(*client, context.Context) error) *cli.Command {
	c.Flags = append(c.Flags,
		&cli.StringFlag{Name: "address", Usage: "the agent's `URL` (default: $BERTH_ADDR, $NOMAD_ADDR or " + defaultAddress + ")"},
		&cli.StringFlag{Name: "namespace", Usage: "the `NAME` of the namespace, or * to list all (default: $BERTH_NAMESPACE or $NOMAD_NAMESPACE)"},
		&cli.StringFlag{Name: "token", Usage: "the `SECRET` of an ACL token (default: $BERTH_TOKEN or $NOMAD_TOKEN, which other users cannot see)"},
	)
	c.Flags = append(c.Flags, tlsFlags()...)
	c.Action = func(ctx context.Context, c *cli.Command) error {
		if err := checkArgs(c, least, most); err != nil {
			return err
		}
		connected, err := newClient(c)
		if err != nil {
			return err
		}
		return action(connected, ctx)
	}
	return c
}

// setting reads BERTH_name, or else NOMAD_name.
func setting(name string) string { return cmp.Or(os.Getenv("BERTH_"+name), os.Getenv("NOMAD_"+name)) }

func newClient(c *cli.Command) (*client, error) {
	address := cmp.Or(c.String("address"), setting("ADDR"), defaultAddress)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	config := api.DefaultConfig()
	config.Address, config.Namespace, config.SecretID = address, "", cmp.Or(c.String("token"), setting("TOKEN"))
	config.TLSConfig = tlsSettings(c)
	nomad, err := api.NewClient(config)
	if err != nil {
		return nil, err
	}
	return &client{
		printer: printerOf(c), cmd: c, stdin: c.Root().Reader, api: nomad, address: address, token: config.SecretID,
		namespace: cmp.Or(c.String("namespace"), setting("NAMESPACE"), model.DefaultNamespace),
	}, nil
}

func (c *client) arg(n int) string { return c.cmd.Args().Get(n) }

// route builds a path from a pattern whose %s stands for an ID.
func route(pattern, id string) string { return fmt.Sprintf(pattern, url.PathEscape(id)) }

func (c *client) queryOptions(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: c.namespace}).WithContext(ctx)
}

func (c *client) writeOptions(ctx context.Context) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: c.namespace}).WithContext(ctx)
}

func get[T any](ctx context.Context, c *client, path string) (T, error) {
	var result T
	_, err := c.api.Raw().Query(path, &result, c.queryOptions(ctx))
	return result, c.explain(err)
}

func put[T, Body any](ctx context.Context, c *client, path string, body Body) (T, error) {
	var result T
	_, err := c.api.Raw().Write(path, body, &result, c.writeOptions(ctx))
	return result, c.explain(err)
}

// refusal is an agent's reply other than 200. Its text is written for the user.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func refusedWith(err error, status int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.status == status
}

func isNotFound(err error) bool  { return refusedWith(err, http.StatusNotFound) }
func isForbidden(err error) bool { return refusedWith(err, http.StatusForbidden) }

// unreachable is the address at which no agent answers.
type unreachable string

func (u unreachable) Error() string {
	return fmt.Sprintf("no agent answers at %s; start one with `berth agent -dev`, or name another with -address or BERTH_ADDR", string(u))
}

// explain turns an error of the API client into one for the user.
func (c *client) explain(err error) error {
	if explained := c.explainTLS(err); explained != nil {
		return explained
	}
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return refusal{status: reply.StatusCode(), text: cmp.Or(reply.Body(), reply.Error())}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return unreachable(c.address)
	}
	if transport, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the agent at %s gave no reply: %w", c.address, transport.Err)
	}
	return err
}

func (c *client) everyNamespace() bool { return c.namespace == api.AllNamespacesNamespace }

// show fetches a route and prints it, as JSON if that was asked for.
func show[T any](ctx context.Context, c *client, path string, render func(T)) error {
	result, err := get[T](ctx, c, path)
	if err != nil {
		return err
	}
	if c.cmd.Bool("json") {
		return printJSON(c.out, result)
	}
	render(result)
	return nil
}
