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
	"slices"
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

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the API's reply as JSON"} }

func verboseFlag() cli.Flag { return &cli.BoolFlag{Name: "verbose", Usage: "show whole IDs"} }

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
	root := c.Root()
	return &client{
		printer: printer{out: root.Writer, err: root.ErrWriter, wholeIDs: c.Bool("verbose")},
		cmd:     c, stdin: root.Reader, api: nomad, address: address, token: config.SecretID,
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

func isNotFound(err error) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.status == http.StatusNotFound
}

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

// named is the part that all entries of listings share.
type named struct{ ID, Namespace string }

// resolve finds the one entry of a listing that a prefix stands for, and moves the
// client to its namespace. Only commands that change nothing may use it (G7).
func (c *client) resolve(ctx context.Context, kind, listing, prefix string) (string, error) {
	matches, err := get[[]named](ctx, c, listing+"?prefix="+url.QueryEscape(prefix))
	if err != nil {
		return "", err
	}
	if exact := slices.DeleteFunc(slices.Clone(matches), func(m named) bool { return m.ID != prefix }); len(exact) > 0 {
		matches = exact
	}
	switch len(matches) {
	case 0:
		return "", fmt.Errorf("no %s has the ID or prefix %q", kind, prefix)
	case 1:
		c.namespace = cmp.Or(matches[0].Namespace, c.namespace)
		return matches[0].ID, nil
	}
	var names []string
	for _, m := range matches {
		if c.everyNamespace() && m.Namespace != "" {
			m.ID += " in " + m.Namespace
		}
		names = append(names, m.ID)
	}
	return "", fmt.Errorf("%q matches more than one %s: %s", prefix, kind, strings.Join(names, ", "))
}

func (c *client) everyNamespace() bool { return c.namespace == api.AllNamespacesNamespace }

// exactly adds a hint to the error of a command that was given only a prefix.
func (c *client) exactly(ctx context.Context, listing, id string, err error) error {
	if !isNotFound(err) {
		return err
	}
	if matches, _ := get[[]named](ctx, c, listing+"?prefix="+url.QueryEscape(id)); len(matches) > 0 && matches[0].ID != id {
		return fmt.Errorf("%w; this command takes a whole ID, such as %q", err, matches[0].ID)
	}
	return err
}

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
