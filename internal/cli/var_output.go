package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func varOutputFlags(formats string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "out", Usage: "the output's `FORMAT`: " + formats},
		&cli.StringFlag{Name: "template", Usage: "the `TEXT` for -out=go-template"},
		jsonFlag(),
	}
}

// varFormat is the format that was asked for, or else the usual one for where the output goes.
func (c *client) varFormat(onTerminal string, choices ...string) (string, error) {
	switch format := c.cmd.String("out"); {
	case (format == "go-template") != (c.cmd.String("template") != ""):
		return "", usageError(c.cmd, "-out=go-template and -template go together")
	case slices.Contains(choices, format):
		return format, nil
	case format != "":
		return "", usageError(c.cmd, "-out takes one of %s", strings.Join(choices, ", "))
	}
	if terminalOf(c.out) != nil && !c.cmd.Bool("json") {
		return onTerminal, nil
	}
	return "json", nil
}

func (c *client) printVariable(format string, v *api.Variable) error {
	keys := slices.Sorted(maps.Keys(v.Items))
	switch format {
	case "json":
		return printJSON(c.out, v)
	case "go-template":
		return printVarTemplate(c, v)
	case "hcl":
		// HCL takes all between "${" and "}" as it stands, escapes included.
		quote := func(text string) string { return strings.ReplaceAll(strconv.Quote(text), "${", `\u0024{`) }
		c.say("namespace    = %q\npath         = %q\nmodify_index = %d\n\nitems = {", v.Namespace, v.Path, v.ModifyIndex)
		for _, key := range keys {
			c.say("  %s = %s", quote(key), quote(v.Items[key]))
		}
		c.say("}")
	case "table":
		c.fields(row{"Namespace", v.Namespace}, row{"Path", v.Path}, row{"Create Time", moment(time.Unix(0, v.CreateTime))},
			row{"Modify Time", moment(time.Unix(0, v.ModifyTime))}, row{"Check Index", strconv.FormatUint(v.ModifyIndex, 10)})
		var items []row
		for _, key := range keys {
			items = append(items, row{key, v.Items[key]})
		}
		c.section("Items", row{"Key", "Value"}, items)
	}
	return nil
}

func (c *client) printVariables(format string, found []*api.VariableMetadata) error {
	switch format {
	case "json":
		return printJSON(c.out, found)
	case "go-template":
		return printVarTemplate(c, found)
	case "terse":
		for _, v := range found {
			c.say("%s", c.listedID(v.Namespace, v.Path))
		}
	default:
		var rows []row
		for _, v := range found {
			rows = append(rows, row{v.Namespace, v.Path, moment(time.Unix(0, v.ModifyTime))})
		}
		c.listing("variables", row{"Namespace", "Path", "Last Updated"}, rows)
	}
	return nil
}

func printVarTemplate[T any](c *client, value T) error {
	parsed, err := template.New("-template").Parse(c.cmd.String("template"))
	if err == nil {
		err = parsed.Execute(c.out, value)
	}
	if err == nil {
		_, err = fmt.Fprintln(c.out)
	}
	return err
}
