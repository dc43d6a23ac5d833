package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

const exportChunk = 256 << 10

func volumeExportCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "export", Usage: "Write a volume's files as a tar archive", ArgsUsage: "VOLUME [FILE|-]",
		Description: wholeIDHelp + " The archive goes to standard output by default. FILE appears, or is replaced, only once it is whole and synced.",
		Flags:       []cli.Flag{quietFlag()},
	}, 1, 2, (*client).volumeExport)
}

func (c *client) volumeExport(ctx context.Context) error {
	path := c.arg(1)
	if path == "" || path == "-" {
		if terminalOf(c.out) != nil {
			return usageError(c.cmd, "name a file for the archive, or pipe it on")
		}
		return c.exportTo(ctx, c.out, func() error { return nil })
	}
	// A device or a pipe is written to, and never replaced.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return c.exportTo(ctx, file, file.Close)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	draft, err := newDraftFile(path)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer draft.discard()
	return c.exportTo(ctx, draft, draft.commit)
}

// exportTo believes only the trailer that the archive is whole.
func (c *client) exportTo(ctx context.Context, out io.Writer, commit func() error) error {
	m := c.newMeter("Exported")
	request, err := c.transferRequest(ctx, http.MethodGet, model.Export, m)
	if err != nil {
		return err
	}
	defer m.start()()
	response, err := c.sendTransfer(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.CopyBuffer(metered{out, m}, response.Body, make([]byte, exportChunk)); err != nil {
		return fmt.Errorf("the export was cut off: %w", err)
	}
	var summary model.TransferSummary
	if json.Unmarshal([]byte(response.Trailer.Get(nomadcompat.SummaryTrailer)), &summary) != nil {
		why := "the reply has lost its trailer, so the archive may not be whole; reach the agent without a proxy that drops trailers"
		_ = json.Unmarshal([]byte(response.Trailer.Get(nomadcompat.ErrorTrailer)), &why) // Without one, the above stands.
		return errors.New(why)
	}
	if err := commit(); err != nil {
		return fmt.Errorf("write %s: %w", c.arg(1), err)
	}
	m.finish(summary, fmt.Sprintf("from volume %q", c.arg(0)))
	return nil
}
