package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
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

// chosenAlloc is the first argument's allocation. With -job, it is the job's newest
// with the client status, which may be empty for any.
func (c *client) chosenAlloc(ctx context.Context, status string) (string, error) {
	if c.cmd.Bool("job") {
		return c.newestAlloc(ctx, c.arg(0), status)
	}
	return c.resolve(ctx, "allocation", "/v1/allocations", c.arg(0))
}

// chosenTask takes an empty name for the only task of [client.chosenAlloc].
func (c *client) chosenTask(ctx context.Context, name, status string) (*nomadcompat.AllocView, string, error) {
	id, err := c.chosenAlloc(ctx, status)
	if err != nil {
		return nil, "", err
	}
	a, err := get[*nomadcompat.AllocView](ctx, c, route("/v1/allocation/%s", id))
	if err != nil {
		return nil, "", err
	}
	tasks := slices.Sorted(maps.Keys(a.AllocatedResources.Tasks))
	if name == "" && len(tasks) == 1 {
		name = tasks[0]
	}
	if !slices.Contains(tasks, name) {
		return nil, "", fmt.Errorf("name a task of allocation %s with -task: %s", c.id(a.ID), strings.Join(tasks, ", "))
	}
	return a, name, nil
}

func (c *client) newestAlloc(ctx context.Context, jobPrefix, status string) (string, error) {
	id, err := c.resolve(ctx, "job", "/v1/jobs", jobPrefix)
	if err != nil {
		return "", err
	}
	allocs, err := get[[]*nomadcompat.AllocStubView](ctx, c, route("/v1/job/%s/allocations", id))
	if err != nil {
		return "", err
	}
	allocs = slices.DeleteFunc(allocs, func(a *nomadcompat.AllocStubView) bool { return status != "" && a.ClientStatus != status })
	if len(allocs) == 0 {
		return "", fmt.Errorf("job %q has no %s; `berth job status %s` says why", id, strings.TrimSpace(status+" allocation"), id)
	}
	return slices.MinFunc(allocs, newestFirst).ID, nil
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
	body, err := c.api.Raw().Response(route("/v1/client/fs/logs/%s?", log.alloc)+query.Encode(), c.queryOptions(ctx))
	if err != nil {
		return c.explain(err)
	}
	defer body.Close()
	if _, err := io.Copy(w, body); err != nil {
		return fmt.Errorf("the log broke off: %w", err)
	}
	return nil
}
