package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func quietFlag() cli.Flag {
	return &cli.BoolFlag{Name: "quiet", Usage: "print only waits, warnings and errors"}
}

func volumeImportCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "import", Usage: "Fill a volume from a tar archive", ArgsUsage: "VOLUME [FILE|-]",
		Description: wholeIDHelp + " The archive may be gzipped, and comes from standard input by default. " +
			"The volume must be empty, and changes only once the whole archive is unpacked.",
		Flags: []cli.Flag{quietFlag(), &cli.BoolFlag{
			Name: "replace", Usage: "delete all of the volume's files once the archive is unpacked beside them, and keep only the archive's",
		}},
	}, 1, 2, (*client).volumeImport)
}

func (c *client) volumeImport(ctx context.Context) error {
	input := c.stdin
	if path := c.arg(1); path != "" && path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	} else if terminalOf(input) != nil {
		return usageError(c.cmd, "name an archive, or pipe one in")
	}
	m := c.newMeter("Imported")
	request, err := c.transferRequest(ctx, http.MethodPut, model.Import, m)
	if err != nil {
		return err
	}
	request, err = attachArchive(request, input, m)
	if err != nil {
		return err
	}
	defer m.start()()
	response, err := c.sendTransfer(ctx, request)
	if _, lost := errors.AsType[*url.Error](err); lost {
		return fmt.Errorf("%w; the volume holds either its former files or the archive's, so run the import again", err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	var summary model.TransferSummary
	if err := json.NewDecoder(response.Body).Decode(&summary); err != nil {
		return fmt.Errorf("read the reply to the import: %w", err)
	}
	m.finish(summary, fmt.Sprintf("into volume %q", c.arg(0)))
	return nil
}

// attachArchive leaves a regular file to the kernel, which sends it without a copy.
func attachArchive(request *http.Request, input io.Reader, m *meter) (*http.Request, error) {
	if file, ok := input.(*os.File); ok {
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			return nil, fmt.Errorf("%s is a directory; pipe it in with `tar -C DIR -c .`", file.Name())
		}
		if start, err := file.Seek(0, io.SeekCurrent); err == nil && info.Mode().IsRegular() && info.Size() > start {
			request.Body, request.ContentLength, m.total = io.NopCloser(file), info.Size()-start, info.Size()-start
			m.poll = func() {
				if offset, err := file.Seek(0, io.SeekCurrent); err == nil {
					m.bytes.Store(offset - start)
				}
			}
			return request, nil
		}
	}
	// The transport reports a dead connection only between reads, so an idle input must not block it.
	body, feed := io.Pipe()
	var conn atomic.Pointer[net.Conn]
	m.poll = func() {
		if open := conn.Load(); open != nil && (*open).SetWriteDeadline(time.Time{}) != nil {
			feed.CloseWithError(errors.New("the connection broke"))
		}
	}
	go func() { // It ends with the input, or with the process.
		_, err := io.Copy(metered{feed, m}, input)
		feed.CloseWithError(err)
	}()
	request.Body = body
	return request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) { conn.Store(&got.Conn) },
	})), nil
}

// transferRequest is built by hand, since the API's client reads neither interim replies nor trailers.
func (c *client) transferRequest(ctx context.Context, method string, direction model.Transfer, m *meter) (*http.Request, error) {
	query := url.Values{"progress": {"true"}}
	if direction == model.Import {
		query.Set("replace", strconv.FormatBool(c.cmd.Bool("replace")))
	}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		for _, text := range header.Values(nomadcompat.WaitHeader) {
			var wait problem.Problem
			if json.Unmarshal([]byte(text), &wait) == nil {
				m.waiting(wait)
			}
		}
		return nil
	}})
	return c.rawRequest(ctx, method, route("/v1/volume/csi/%s/", c.arg(0))+string(direction), query, nil)
}

func (c *client) sendTransfer(ctx context.Context, request *http.Request) (*http.Response, error) {
	response, err := c.sendRaw(request)
	return response, c.exactly(ctx, "/v1/volumes", c.arg(0), err)
}
