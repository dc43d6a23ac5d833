package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/problem/userfile"
	"github.com/berth-project/berth/internal/syntax"
)

func namespaceCommands() *cli.Command {
	return group("namespace", "Make, examine and delete namespaces",
		clientCommand(&cli.Command{
			Name: "apply", Usage: "Make a namespace, or change it", ArgsUsage: "NAMESPACE|FILE",
			Description: "FILE holds name, description and meta, in HCL or JSON. It may be - for standard input.",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "description", Usage: "describe the namespace with `TEXT`"},
				&cli.BoolFlag{Name: "json", Usage: "accepted for scripts; a file's format is recognized"},
			},
		}, 1, 1, (*client).applyNamespace),
		clientCommand(&cli.Command{Name: "list", Usage: "List the namespaces", Flags: []cli.Flag{jsonFlag()}}, 0, 0,
			func(c *client, ctx context.Context) error { return show(ctx, c, "/v1/namespaces", c.printNamespaces) }),
		clientCommand(&cli.Command{Name: "status", Usage: "Show a namespace", ArgsUsage: "NAMESPACE", Flags: []cli.Flag{jsonFlag()}}, 1, 1,
			func(c *client, ctx context.Context) error { return c.showNamespace(ctx, c.cmd.Bool("json")) }),
		clientCommand(&cli.Command{Name: "inspect", Usage: "Print a namespace as JSON", ArgsUsage: "NAMESPACE"}, 1, 1,
			func(c *client, ctx context.Context) error { return c.showNamespace(ctx, true) }),
		clientCommand(&cli.Command{Name: "delete", Usage: "Delete a namespace that holds nothing", ArgsUsage: "NAMESPACE"}, 1, 1,
			func(c *client, ctx context.Context) error { return c.deleteNamed(ctx, "/v1/namespace/%s", "namespace") }),
	)
}

func (c *client) applyNamespace(ctx context.Context) error {
	n, err := c.readNamespace(ctx)
	if err != nil {
		return err
	}
	if c.cmd.IsSet("description") {
		n.Description = c.cmd.String("description")
	}
	if _, err := put[struct{}](ctx, c, "/v1/namespace", n); err != nil {
		return err
	}
	c.say("Applied namespace %q", n.Name)
	return nil
}

// readNamespace returns what the argument's file holds or, for a name, what the agent has.
func (c *client) readNamespace(ctx context.Context) (api.Namespace, error) {
	info, err := os.Stat(c.arg(0))
	if isFile := err == nil && !info.IsDir(); !isFile && c.arg(0) != "-" && !strings.ContainsAny(c.arg(0), "./") {
		n, err := get[api.Namespace](ctx, c, route("/v1/namespace/%s", c.arg(0)))
		if isNotFound(err) {
			return api.Namespace{Name: c.arg(0)}, nil
		}
		return n, err
	}
	name, source, err := c.readInput(c.arg(0))
	if err != nil {
		return api.Namespace{}, err
	}
	return parseNamespace(name, source)
}

// parseNamespace also takes what `namespace inspect` prints.
func parseNamespace(name string, source []byte) (api.Namespace, error) {
	root, err := syntax.Parse(name, source)
	if err != nil {
		return api.Namespace{}, err
	}
	var mistakes userfile.Mistakes
	n := api.Namespace{Meta: map[string]string{}}
	for _, member := range root.Children {
		switch key := strings.ToLower(member.Key); {
		case member.Kind == syntax.Null || member.Kind == syntax.Text && member.Text == "" || key == "createindex" || key == "modifyindex":
		case key == "name":
			n.Name = member.Scalar(&mistakes)
		case key == "description":
			n.Description = member.Scalar(&mistakes)
		case key == "meta":
			member.AddPairs(n.Meta, &mistakes)
		default:
			mistakes.Add(member.Place, "%q is not supported; a namespace takes name, description and meta", member.Key)
		}
	}
	if len(n.Meta) == 0 {
		n.Meta = nil
	}
	return n, mistakes.Err()
}

func (c *client) printNamespaces(all []api.Namespace) {
	var rows []row
	for _, n := range all {
		rows = append(rows, row{n.Name, oneLine(n.Description)})
	}
	c.listing("namespaces", row{"Name", "Description"}, rows)
}

func (c *client) showNamespace(ctx context.Context, asJSON bool) error {
	matches, err := get[[]api.Namespace](ctx, c, "/v1/namespaces?prefix="+url.QueryEscape(c.arg(0)))
	switch {
	case err != nil:
		return err
	case len(matches) == 0:
		return fmt.Errorf("no namespace has the name or prefix %q", c.arg(0))
	case len(matches) > 1 && matches[0].Name != c.arg(0):
		return errors.New("the prefix matches more than one namespace; `berth namespace list` shows them")
	case asJSON:
		return printJSON(c.out, matches[0])
	}
	c.fields(row{"Name", matches[0].Name}, row{"Description", oneLine(matches[0].Description)}, row{"Meta", pairs(matches[0].Meta)})
	return nil
}
