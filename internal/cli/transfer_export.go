package cli

import (
	"context"
	"crypto/rand"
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
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

const (
	exportChunk = 256 << 10
	// writeBehind is how much of an archive is written before the disk is told to begin on it.
	writeBehind = 8 << 20
)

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
		if isTerminal(c.out) {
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

// draftFile gets its name only when it is whole. Where the filesystem allows, it has
// none until then, so not even a kill leaves anything.
type draftFile struct {
	file           *os.File
	path           string
	nameless       bool
	written, begun int64
}

func newDraftFile(path string) (*draftFile, error) {
	partial := filepath.Join(filepath.Dir(path), ".berth-export-"+rand.Text()+".partial")
	if fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600); err == nil {
		return &draftFile{file: os.NewFile(uintptr(fd), partial), path: path, nameless: true}, nil
	}
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return &draftFile{file: file, path: path}, errors.Unwrap(err)
}

func (d *draftFile) Write(data []byte) (int, error) {
	n, err := d.file.Write(data)
	if err != nil {
		return n, fmt.Errorf("write %s: %w", d.path, errors.Unwrap(err))
	}
	if d.written += int64(n); d.written-d.begun >= writeBehind {
		_ = unix.SyncFileRange(int(d.file.Fd()), d.begun, d.written-d.begun, unix.SYNC_FILE_RANGE_WRITE) // The sync reports any failure.
		d.begun = d.written
	}
	return n, nil
}

func (d *draftFile) commit() error {
	if d.nameless {
		if err := d.file.Sync(); err != nil {
			return err
		}
		open := fmt.Sprint("/proc/self/fd/", d.file.Fd())
		if err := unix.Linkat(unix.AT_FDCWD, open, unix.AT_FDCWD, d.file.Name(), unix.AT_SYMLINK_FOLLOW); err != nil {
			return err
		}
	}
	return commitFile(d.file, d.path)
}

func (d *draftFile) discard() {
	_, _ = d.file.Close(), os.Remove(d.file.Name()) // After a commit, nothing has that name.
}
