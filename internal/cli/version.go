package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/daemon"
)

// revision is the commit, which the Makefile gives to the linker.
var revision string

func printVersion(_ context.Context, c *cli.Command) error {
	text := "Berth v" + daemon.Version
	if commit := cmp.Or(revision, stampedRevision()); commit != "" {
		text += "\nRevision " + commit
	}
	_, err := fmt.Fprintln(c.Root().Writer, text)
	return err
}

// stampedRevision is the commit that the go command noted, if it built in a clone.
func stampedRevision() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	var commit, changes string
	for _, s := range info.Settings {
		if s.Key == "vcs.revision" {
			commit = s.Value
		} else if s.Key == "vcs.modified" && s.Value == "true" {
			changes = "-dirty"
		}
	}
	return commit + changes
}
