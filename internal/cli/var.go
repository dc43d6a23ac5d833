package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func varCommands() *cli.Command {
	return group("var", "Store variables for templates", varPutCommand(), varGetCommand(), varListCommand(), varPurgeCommand())
}

func varCheckFlag() cli.Flag {
	return &cli.Uint64Flag{Name: "check-index", Usage: "act only if the variable's modify index is `INDEX`; 0 means that there is none", HideDefault: true}
}

func varPutCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "put", Usage: "Create or replace a variable", ArgsUsage: "[PATH] [@SPEC | -] [KEY=VALUE | KEY=@FILE | KEY=-]...",
		Description: "A variable that exists is replaced only with -force, or with its modify index in -check-index or in the spec.",
		Flags: append(varOutputFlags("go-template, hcl, json, none or table (default: none on a terminal, else json)"), varCheckFlag(),
			&cli.BoolFlag{Name: "force", Usage: "replace whatever is there"},
			&cli.StringFlag{Name: "in", Usage: "the spec's `FORMAT`: hcl or json (default: by the file's name, else json)"},
			&cli.BoolFlag{Name: "verbose", Usage: "say on standard error what is written"}),
	}, 1, 1<<16, (*client).putVariable)
}

func (c *client) putVariable(ctx context.Context) error {
	format, err := c.varFormat("none", "go-template", "hcl", "json", "none", "table")
	if err != nil {
		return err
	}
	if c.cmd.Bool("force") && c.cmd.IsSet("check-index") {
		return usageError(c.cmd, "-force and -check-index exclude each other")
	}
	v, err := c.readVariable()
	if err != nil {
		return err
	}
	if v.Namespace == "" || c.cmd.IsSet("namespace") {
		v.Namespace = c.namespace
	}
	c.namespace = v.Namespace
	if c.cmd.IsSet("check-index") {
		v.ModifyIndex = c.cmd.Uint64("check-index")
	}
	if c.cmd.Bool("verbose") {
		fmt.Fprintf(c.err, "Writing %d items to %q in namespace %q\n", len(v.Items), v.Path, v.Namespace)
	}
	store := c.api.Variables().CheckedUpdate
	if c.cmd.Bool("force") {
		store = c.api.Variables().Update
	}
	stored, _, err := store(v, c.writeOptions(ctx))
	if err != nil {
		return c.explainVariable(err)
	}
	if format == "none" {
		fmt.Fprintf(c.err, "Variable %q is stored, with modify index %d\n", stored.Path, stored.ModifyIndex)
	}
	return c.printVariable(format, stored)
}

func (c *client) explainVariable(err error) error {
	conflict, ok := errors.AsType[api.ErrCASConflict](err)
	if !ok {
		return c.explain(err)
	}
	found := conflict.Conflict
	switch {
	case found.ModifyIndex == 0:
		return fmt.Errorf("variable %q does not exist, so it is not at index %d; nothing was changed", found.Path, conflict.CheckIndex)
	case conflict.CheckIndex == 0 && c.cmd.Name == "put":
		return fmt.Errorf("variable %q exists; replace it with -force or -check-index=%d", found.Path, found.ModifyIndex)
	default:
		return fmt.Errorf("variable %q is at index %d, not %d; nothing was changed, so read it again", found.Path, found.ModifyIndex, conflict.CheckIndex)
	}
}

// variablePath keeps what would end or escape a URL's path from naming another variable.
func variablePath(text string) (string, error) {
	if text = strings.Trim(text, " /"); text == "" || strings.ContainsAny(text, "?#%.") {
		return "", errors.New("a variable's path consists of letters, digits and the characters - _ ~ /")
	}
	return text, nil
}

func varGetCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "get", Usage: "Print a variable", ArgsUsage: "PATH",
		Flags: append(varOutputFlags("go-template, hcl, json, none or table (default: table on a terminal, else json)"),
			&cli.StringFlag{Name: "item", Usage: "print only the value of `KEY`, without a newline"}),
	}, 1, 1, func(c *client, ctx context.Context) error {
		format, err := c.varFormat("table", "go-template", "hcl", "json", "none", "table")
		if err != nil {
			return err
		}
		path, err := variablePath(c.arg(0))
		if err != nil {
			return err
		}
		v, err := get[*api.Variable](ctx, c, "/v1/var/"+path)
		if err != nil {
			return err
		}
		if !c.cmd.IsSet("item") {
			return c.printVariable(format, v)
		}
		value, ok := v.Items[c.cmd.String("item")]
		if !ok {
			return fmt.Errorf("variable %q has no item %q", v.Path, c.cmd.String("item"))
		}
		_, err = io.WriteString(c.out, value)
		return err
	})
}

func varListCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "list", Usage: "List variables, without their values", ArgsUsage: "[PREFIX]",
		Flags: append(varOutputFlags("go-template, json, table or terse (default: table on a terminal, else json)"),
			&cli.Int32Flag{Name: "per-page", Usage: "list at most `N`", HideDefault: true},
			&cli.StringFlag{Name: "page-token", Usage: "begin at the `TOKEN` that the page before gave"},
			&cli.StringFlag{Name: "filter", Usage: "list those that match the `EXPRESSION`"}),
	}, 0, 1, func(c *client, ctx context.Context) error {
		format, err := c.varFormat("table", "go-template", "json", "table", "terse")
		if err != nil {
			return err
		}
		query := c.queryOptions(ctx)
		query.PerPage, query.NextToken, query.Filter = c.cmd.Int32("per-page"), c.cmd.String("page-token"), c.cmd.String("filter")
		found, meta, err := c.api.Variables().PrefixList(c.arg(0), query)
		if err != nil {
			return c.explain(err)
		}
		if meta.NextToken != "" {
			fmt.Fprintln(c.err, "Next page token:", meta.NextToken)
		}
		return c.printVariables(format, found)
	})
}

func varPurgeCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "purge", Usage: "Delete a variable", ArgsUsage: "PATH", Flags: []cli.Flag{varCheckFlag()},
	}, 1, 1, func(c *client, ctx context.Context) error {
		path, err := variablePath(c.arg(0))
		if err != nil {
			return err
		}
		if c.cmd.IsSet("check-index") {
			_, err = c.api.Variables().CheckedDelete(path, c.cmd.Uint64("check-index"), c.writeOptions(ctx))
		} else {
			_, err = c.api.Variables().Delete(path, c.writeOptions(ctx))
		}
		if err != nil {
			return c.explainVariable(err)
		}
		c.say("Variable %q is purged", path)
		return nil
	})
}
