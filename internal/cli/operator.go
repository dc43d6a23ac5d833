package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/store"
)

func snapshotSaveCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "save", Usage: "Save the state to a file, which a restore needs the keyring for", ArgsUsage: "FILE",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "stale", Usage: "take this server's copy, which needs no quorum and may be behind"}},
	}, 1, 1, (*client).snapshotSave)
}

// snapshotSave replaces the file only by a snapshot that is whole and on disk.
func (c *client) snapshotSave(ctx context.Context) error {
	path := c.arg(0)
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name a file for the snapshot", path)
	}
	draft, err := newDraftFile(path)
	if err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	defer draft.discard()

	options := c.queryOptions(ctx)
	options.AllowStale = c.cmd.Bool("stale")
	snapshot, err := c.api.Operator().Snapshot(options)
	if err != nil {
		return c.explain(err)
	}
	defer snapshot.Close()
	if _, err := io.Copy(draft, snapshot); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	summary, err := store.Inspect(draft.content())
	if err != nil {
		return err
	}
	if err := draft.commit(); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	c.say("Saved the state at index %d to %s", summary.Index, path)
	for _, id := range summary.Keys {
		c.say("It is encrypted, and cannot be restored without server/keyring/%s.key from a server's data directory.", id)
	}
	if len(summary.Keys) > 0 {
		c.say("Keep a backup of that keyring, apart from the snapshots: together they give away all secrets.")
	}
	if summary.Plain > 0 {
		c.say("It holds records that are not encrypted, and so perhaps the cluster's authority, its join token and secrets. Keep it private.")
	}
	return nil
}

func inspectSnapshot(path string) (store.Summary, error) {
	file, err := openSnapshot(path)
	if err != nil {
		return store.Summary{}, err
	}
	defer file.Close()
	return store.Inspect(file)
}

func openSnapshot(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory, not a snapshot", path)
	}
	return os.Open(path)
}

func snapshotRestoreCommand() *cli.Command {
	return clientCommand(&cli.Command{Name: "restore", Usage: "Replace the state by a snapshot", ArgsUsage: "FILE"}, 1, 1, (*client).snapshotRestore)
}

func (c *client) snapshotRestore(ctx context.Context) error {
	file, err := openSnapshot(c.arg(0))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := c.api.Operator().SnapshotRestore(file, c.writeOptions(ctx)); err != nil {
		return c.explain(err)
	}
	c.say("Restored %s", c.arg(0))
	c.say("Nothing is placed, attached or detached until every node has reported; see `berth node status`.")
	return nil
}

func snapshotInspectCommand() *cli.Command {
	return &cli.Command{
		Name: "inspect", Usage: "Verify and describe a snapshot, without an agent", ArgsUsage: "FILE",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print the description as JSON"}}, Action: snapshotInspect,
	}
}

func snapshotInspect(_ context.Context, c *cli.Command) error {
	if err := checkArgs(c, 1, 1); err != nil {
		return err
	}
	summary, err := inspectSnapshot(c.Args().First())
	if err != nil {
		return err
	}
	p := printerOf(c)
	if c.Bool("json") {
		return printJSON(p.out, summary)
	}
	var keys []string
	for _, id := range summary.Keys {
		keys = append(keys, string(id))
	}
	p.fields(
		row{"Saved", moment(summary.Time)}, row{"Server", summary.Server}, row{"Version", summary.Version},
		row{"Index", strconv.FormatInt(summary.Index, 10)}, row{"Format", strconv.Itoa(summary.Format)},
		row{"Needs key", cmp.Or(strings.Join(keys, ", "), "none")},
	)
	var rows []row
	for _, kind := range slices.Sorted(maps.Keys(summary.Records)) {
		rows = append(rows, row{kind, strconv.Itoa(summary.Records[kind])})
	}
	p.section("Records", row{"Kind", "Count"}, rows)
	return nil
}
