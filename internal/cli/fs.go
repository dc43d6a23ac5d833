package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"

	"github.com/docker/go-units"
	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func allocFSCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "fs", Usage: "List a directory of an allocation, or print a file", ArgsUsage: "ALLOCATION [PATH]",
		Flags: slices.Concat([]cli.Flag{
			&cli.BoolFlag{Name: "stat", Usage: "describe the file or directory itself"},
			&cli.BoolFlag{Name: "H", Usage: "show sizes in bytes"},
			&cli.BoolFlag{Name: "f", Usage: "keep printing until the file is deleted"},
		}, readingFlags(), []cli.Flag{verboseFlag()}),
	}, 1, 2, (*client).allocFS)
}

// allocFile is a path in an allocation's directory.
type allocFile struct{ alloc, path string }

func (f allocFile) route(verb string) string {
	return route("/v1/client/fs/"+verb+"/%s", f.alloc) + "?path=" + url.QueryEscape(f.path)
}

func (c *client) allocFS(ctx context.Context) (err error) {
	if c.cmd.IsSet("n") && c.cmd.IsSet("c") {
		return usageError(c.cmd, "pass -n or -c, not both")
	}
	file := allocFile{path: cmp.Or(c.arg(1), "/")}
	if file.alloc, err = c.chosenAlloc(ctx, ""); err != nil {
		return err
	}
	info, err := get[api.AllocFileInfo](ctx, c, file.route("stat"))
	switch {
	case err != nil:
		return err
	case c.cmd.Bool("stat"):
		c.printFiles([]api.AllocFileInfo{info})
		return nil
	case info.IsDir:
		return show(ctx, c, file.route("ls"), c.printFiles)
	}
	start, err := c.startOf(ctx, file, info.Size)
	if err != nil {
		return err
	}
	if c.cmd.Bool("f") {
		return c.followFile(ctx, file, start)
	}
	return c.copyFile(ctx, c.out, file, start, 0)
}

func (c *client) printFiles(infos []api.AllocFileInfo) {
	var rows []row
	for _, info := range infos {
		size := units.BytesSize(float64(info.Size))
		if c.cmd.Bool("H") {
			size = strconv.FormatInt(info.Size, 10)
		}
		// A task chooses the names, and must not steer the operator's terminal with them.
		name := strconv.QuoteToGraphic(info.Name)
		if name[1:len(name)-1] == info.Name {
			name = info.Name
		}
		if info.IsDir {
			name += "/"
		}
		rows = append(rows, row{info.FileMode, size, moment(info.ModTime), name})
	}
	c.listing("files", row{"Mode", "Size", "Modified", "Name"}, rows)
}

// startOf returns the offset from which the flags want the file.
func (c *client) startOf(ctx context.Context, file allocFile, size int64) (int64, error) {
	switch {
	case c.cmd.IsSet("c"):
		return max(0, size-int64(c.cmd.Uint32("c"))), nil
	case size == 0 || !c.cmd.IsSet("n") && !c.cmd.Bool("tail"):
		return 0, nil
	}
	for window := int64(firstTailBytes); ; window *= 4 {
		var end bytes.Buffer
		from := max(0, size-window)
		if err := c.copyFile(ctx, &end, file, from, size-from); err != nil {
			return 0, err
		}
		if skipped := end.Len() - len(lastLines(end.Bytes(), int(c.cmd.Uint32("n")))); skipped > 0 || from == 0 {
			return from + int64(skipped), nil
		}
	}
}

func (c *client) copyFile(ctx context.Context, w io.Writer, file allocFile, offset, limit int64) error {
	return c.download(ctx, w, "file", fmt.Sprintf("%s&offset=%d&limit=%d", file.route("readat"), offset, limit))
}

func (c *client) followFile(ctx context.Context, file allocFile, offset int64) error {
	body, err := c.api.Raw().Response(fmt.Sprintf("%s&offset=%d", file.route("stream"), offset), c.queryOptions(ctx))
	if err != nil {
		return c.explain(err)
	}
	defer body.Close()
	for frames := json.NewDecoder(body); ; {
		var frame api.StreamFrame
		if err := frames.Decode(&frame); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the file broke off: %w", err)
		}
		if frame.FileEvent != "" {
			fmt.Fprintln(c.err, "berth:", frame.FileEvent)
		}
		if _, err := c.out.Write(frame.Data); err != nil {
			return err
		}
	}
}
