package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/wire"
)

const (
	importRoute = "/v1/volume/csi/{id}/import"
	importChunk = 256 << 10
	// importBacklog chunks may wait for the node, so that it and the client seldom wait for each other.
	importBacklog = 14
	// refusalLinger is how long a client gets to read a refusal while it still sends.
	refusalLinger = 10 * time.Second
)

// newTransfer tells of waits only a client that has asked, since not all can read interim replies.
func newTransfer(w http.ResponseWriter, r *http.Request, direction model.Transfer) (t server.Transfer, progress bool, err error) {
	if err := oneNamespace(namespace(r), "an "+string(direction)); err != nil {
		return t, false, err
	}
	// Without chunks, a stream that is cut off looks like one that has ended.
	if !r.ProtoAtLeast(1, 1) {
		return t, false, problem.New(problem.Invalid, "an %s needs HTTP/1.1", direction)
	}
	progress, err = flagParameter(r, "progress")
	return server.Transfer{Volume: volumeKey(r), Direction: direction, Waiting: func(waits []problem.Problem) {
		if !progress {
			return
		}
		for _, wait := range waits {
			addJSON(w.Header(), nomadcompat.WaitHeader, wait)
		}
		// Even without a wait, the write finds out whether a client with an unread body is still there.
		w.WriteHeader(http.StatusProcessing)
		w.Header().Del(nomadcompat.WaitHeader)
	}}, progress, err
}

func addJSON[T any](header http.Header, name string, value T) {
	encoded, _ := json.Marshal(value) // These are plain data.
	header.Add(name, string(encoded))
}

func (h *handler) exportVolume(w http.ResponseWriter, r *http.Request) error {
	// A web page that has pointed its own name at loopback sends no Origin with a read.
	if h.foreignHost(r) {
		return problem.New(problem.Untrusted, "a volume's files are not served under the name %q", r.Host).Fix(useOwnName)
	}
	t, progress, err := newTransfer(w, r, model.Export)
	if err != nil {
		return err
	}
	// The status waits for the first bytes, so that an early failure still gets its own.
	begun := false
	t.Emit = func(chunk wire.Bytes) error {
		if len(chunk) == 0 {
			return nil
		}
		if !begun {
			begun = true
			w.Header().Set("Content-Type", "application/x-tar")
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("Trailer", nomadcompat.SummaryTrailer+", "+nomadcompat.ErrorTrailer)
		}
		_, err := w.Write(chunk)
		return err
	}
	summary, err := h.server.Transfer(r.Context(), t)
	switch {
	case err == nil:
		addJSON(w.Header(), nomadcompat.SummaryTrailer, summary)
	case !begun:
		return err
	case progress:
		addJSON(w.Header(), nomadcompat.ErrorTrailer, fmt.Sprintf("%.1000s", err))
	default:
		panic(http.ErrAbortHandler) // A client that reads no trailer must see the stream break.
	}
	return nil
}

func (h *handler) importVolume(w http.ResponseWriter, r *http.Request) error {
	// A refusal must not wait for the rest of the body.
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // HTTP/2 always is.
	defer w.Header().Set("Connection", "close")
	t, _, err := newTransfer(w, r, model.Import)
	if err != nil {
		return err
	}
	if t.Replace, err = flagParameter(r, "replace"); err != nil {
		return err
	}
	input, over := make(chan wire.Bytes, importBacklog), make(chan struct{})
	var reader sync.WaitGroup
	t.Input = input
	t.Emit = func(wire.Bytes) error {
		reader.Go(func() { pour(r.Body, input, over) })
		return nil
	}
	summary, err := h.server.Transfer(r.Context(), t)
	close(over)
	if err != nil {
		// Closing on a client that still sends would reset the connection, and lose the reason.
		w.Header().Set("Connection", "close")
		w.Header().Set("Content-Length", strconv.Itoa(len(err.Error())))
		h.fail(w, r, err)
		_, _ = control.Flush(), control.SetReadDeadline(time.Now().Add(refusalLinger)) // A client that has gone needs neither.
		reader.Wait()
		_, _ = io.Copy(io.Discard, r.Body) // It ends when the client hangs up.
		return nil                         // The failure has been written.
	}
	reader.Wait()
	h.setIndex(w, h.server.State().Index)
	return reply(w, http.StatusOK, summary)
}

// pour passes the body on as [wire.Bytes] asks, filling one buffer while the others wait or are in use.
func pour(body io.Reader, input chan<- wire.Bytes, over <-chan struct{}) {
	defer close(input)
	send := func(chunk wire.Bytes) bool {
		select {
		case input <- chunk:
			return true
		case <-over:
			return false
		}
	}
	var ring [importBacklog + 2][importChunk]byte
	for turn := 0; ; {
		buffer := ring[turn][:]
		n, err := body.Read(buffer)
		if n > 0 {
			if !send(buffer[:n]) {
				return
			}
			turn = (turn + 1) % len(ring)
		}
		if errors.Is(err, io.EOF) {
			send(nil)
		}
		if err != nil {
			return
		}
	}
}
