package cli

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/url"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

// firstTailBytes is how far back the search for the last lines looks at first.
const firstTailBytes = 16 << 10

func allocLogsCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "logs", Usage: "Print a task's output", ArgsUsage: "ALLOCATION [TASK]",
		Flags: slices.Concat([]cli.Flag{
			&cli.BoolFlag{Name: "stderr", Usage: "print standard error"},
			&cli.BoolFlag{Name: "stdout", Usage: "print standard output, as is the default"},
			&cli.BoolFlag{Name: "f", Usage: "keep printing until the task has ended"},
		}, readingFlags(), []cli.Flag{
			&cli.StringFlag{Name: "task", Usage: "the task's `NAME`, if the group has several"},
		}),
	}, 1, 2, (*client).allocLogs)
}

// readingFlags say whose log or file to read, and from where.
func readingFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "tail", Usage: "start near the end"},
		&cli.Uint32Flag{Name: "n", Value: 10, Usage: "start `N` lines before the end"},
		&cli.Uint32Flag{Name: "c", HideDefault: true, Usage: "start `N` bytes before the end"},
		&cli.BoolFlag{Name: "job", Usage: "take a job instead of an allocation, and use its newest allocation"},
	}
}

// taskLog is one output stream of one task.
type taskLog struct{ alloc, task, stream string }

func (c *client) allocLogs(ctx context.Context) error {
	switch {
	case c.cmd.Bool("stdout") && c.cmd.Bool("stderr"):
		return usageError(c.cmd, "pass -stdout or -stderr, not both")
	case c.cmd.IsSet("n") && c.cmd.IsSet("c"):
		return usageError(c.cmd, "pass -n or -c, not both")
	}
	log, err := c.findLog(ctx)
	if err != nil {
		return err
	}
	origin, offset := api.OriginStart, int64(0)
	switch {
	case c.cmd.IsSet("c"):
		origin, offset = api.OriginEnd, int64(c.cmd.Uint32("c"))
	case c.cmd.IsSet("n") || c.cmd.Bool("tail"):
		tail, err := c.tailLog(ctx, log, int(c.cmd.Uint32("n")))
		if err != nil {
			return err
		}
		if !c.cmd.Bool("f") {
			_, err = c.out.Write(tail)
			return err
		}
		origin, offset = api.OriginEnd, int64(len(tail))
	}
	return c.copyLog(ctx, c.out, log, origin, offset, c.cmd.Bool("f"))
}

func (c *client) findLog(ctx context.Context) (log taskLog, err error) {
	a, task, err := c.chosenTask(ctx, cmp.Or(c.cmd.String("task"), c.arg(1)), "")
	if err != nil {
		return log, err
	}
	log = taskLog{alloc: a.ID, task: task, stream: api.FSLogNameStdout}
	if c.cmd.Bool("stderr") {
		log.stream = api.FSLogNameStderr
	}
	return log, nil
}

// tailLog reads ever more from the end, until it has the lines or the whole log.
func (c *client) tailLog(ctx context.Context, log taskLog, lines int) ([]byte, error) {
	for window := int64(firstTailBytes); ; window *= 4 {
		var end bytes.Buffer
		if err := c.copyLog(ctx, &end, log, api.OriginEnd, window, false); err != nil {
			return nil, err
		}
		if tail := lastLines(end.Bytes(), lines); len(tail) < end.Len() || int64(end.Len()) < window {
			return tail, nil
		}
	}
}

// lastLines returns the last n lines of the text, or all of it. A last line needs no newline.
func lastLines(text []byte, n int) []byte {
	start := len(text)
	for ; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}

func (c *client) copyLog(ctx context.Context, w io.Writer, log taskLog, origin string, offset int64, follow bool) error {
	query := url.Values{
		"task": {log.task}, "type": {log.stream}, "plain": {"true"},
		"origin": {origin}, "offset": {strconv.FormatInt(offset, 10)}, "follow": {strconv.FormatBool(follow)},
	}
	return c.download(ctx, w, "log", route("/v1/client/fs/logs/%s?", log.alloc)+query.Encode())
}
