package cli

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
)

const (
	// completionFlag ends a command line that a shell wants completed, and not run.
	completionFlag = "--generate-shell-completion"
	// completionTimeout keeps an agent that does not answer from holding up the shell.
	completionTimeout = time.Second
)

// completable are the IDs that are offered. The shells' scripts expand any other character, or split at it.
var completable = regexp.MustCompile(`^[\w./@+,\[\]-]+$`)

// listings are the routes that complete each word of a command's ArgsUsage.
var listings = map[string]string{
	"JOB": "/v1/jobs", "ALLOCATION": "/v1/allocations", "ALLOC": "/v1/allocations", "NODE": "/v1/nodes", "PLUGIN": "/v1/plugins",
	"VOLUME": "/v1/volumes", "NAMESPACE": "/v1/namespaces", "EVALUATION": "/v1/evaluations", "EVAL": "/v1/evaluations",
	"DEPLOYMENT": "/v1/deployments",
}

// bashScript replaces the library's, which runs the words on the line and takes data[0] for a pattern.
//
//go:embed complete.bash
var bashScript string

func enableCompletion(root *cli.Command, args []string) {
	root.EnableShellCompletion = true
	root.ConfigureShellCompletionCommand = func(c *cli.Command) {
		c.Hidden, c.Usage = false, "Print the completion script for bash, zsh or fish"
		c.Command("bash").Action = func(_ context.Context, c *cli.Command) error {
			_, err := fmt.Fprint(c.Root().Writer, bashScript)
			return err
		}
	}
	_ = root.Walk(func(c *cli.Command) error {
		c.ShellComplete = func(ctx context.Context, c *cli.Command) { complete(ctx, c, args[max(len(args)-2, 0)]) }
		return nil
	})
}

// neverRun cuts a line that is to be completed at its "--", after which the library would run the command.
func neverRun(args []string) []string {
	if dashes := slices.Index(args, "--"); dashes >= 0 && args[len(args)-1] == completionFlag {
		return append(slices.Clone(args[:dashes]), "-", completionFlag)
	}
	return args
}

// complete prints the choices. The scripts pass the word under the cursor only if it begins with a dash.
func complete(ctx context.Context, c *cli.Command, last string) {
	out := c.Root().Writer
	name := strings.TrimLeft(last, "-")
	if strings.Contains(last, "=") {
		name = last // A flag that has its value is like any other word.
	}
	whole := slices.IndexFunc(c.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) })
	switch {
	case name != last && whole < 0:
		for _, flag := range c.VisibleFlags() {
			fmt.Fprintln(out, last[:len(last)-len(name)]+flag.Names()[0])
		}
	case name != last && name == "namespace":
		completeIDs(ctx, c, listings["NAMESPACE"])
	case name != last && takesValue(c.Flags[whole]):
	case len(c.Commands) > 0:
		for _, sub := range c.VisibleCommands() {
			fmt.Fprintf(out, "%s:%s\n", sub.Name, sub.Usage)
		}
	default:
		if words := strings.Fields(c.ArgsUsage); c.NArg() < len(words) {
			kind, _, _ := strings.Cut(strings.Trim(words[c.NArg()], "[]."), "|")
			completeIDs(ctx, c, listings[kind])
		}
	}
}

func takesValue(flag cli.Flag) bool {
	described, ok := flag.(cli.DocGenerationFlag)
	return ok && described.TakesValue()
}

// completeIDs prints nothing if the agent fails, and the shell then offers files.
func completeIDs(ctx context.Context, c *cli.Command, listing string) {
	connected, err := newClient(c)
	if listing == "" || err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	entries, _ := get[[]struct{ ID, Name string }](ctx, connected, listing)
	for _, entry := range entries {
		if id := cmp.Or(entry.ID, entry.Name); completable.MatchString(id) {
			connected.say("%s", id)
		}
	}
}
