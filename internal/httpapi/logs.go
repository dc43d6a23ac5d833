package httpapi

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

func (h *handler) streamLogs(w http.ResponseWriter, r *http.Request) error {
	request, err := logRequest(h.server.State(), r)
	if err != nil {
		return err
	}
	plain, err := flagParameter(r, "plain")
	if err != nil {
		return err
	}
	stream := &logStream{w: w, plain: plain}
	if request.Follow {
		// The client waits for the header, and a quiet task may never print.
		if err := stream.flush(); err != nil {
			return err
		}
	}
	err = h.server.Logs(r.Context(), request, stream.emit)
	switch {
	case err == nil || !stream.begun:
		return err
	case plain:
		panic(http.ErrAbortHandler) // Raw bytes have no other way to say that they are incomplete.
	default:
		_, _ = io.WriteString(w, err.Error()) // Nomad's client reports what follows the last frame.
		return nil
	}
}

func logRequest(s model.State, r *http.Request) (request wire.LogRequest, err error) {
	a, err := findAlloc(s, r)
	if err != nil {
		return request, err
	}
	kind := r.URL.Query().Get("type")
	request = wire.LogRequest{Alloc: a.ID, Stderr: kind == api.FSLogNameStderr}
	if request.Task, err = findTask(s, a, r); err != nil {
		return request, err
	}
	if kind != api.FSLogNameStdout && kind != api.FSLogNameStderr {
		return request, problem.New(problem.Invalid, `the parameter "type" must be stdout or stderr`)
	}
	if request.FromEnd, err = fromEnd(r); err != nil {
		return request, err
	}
	if request.Offset, err = numberParameter(r, "offset"); err != nil {
		return request, err
	}
	request.Follow, err = flagParameter(r, "follow")
	return request, err
}

// logStream holds back the header until there is something to send, so that an
// early failure still gets its status.
type logStream struct {
	w     http.ResponseWriter
	plain bool
	begun bool
}

func (s *logStream) begin() {
	if s.begun {
		return
	}
	s.begun = true
	s.w.Header().Set("X-Content-Type-Options", "nosniff")
	s.w.Header().Set("Content-Type", "application/json")
	if s.plain {
		s.w.Header().Set("Content-Type", "text/plain")
	}
}

func (s *logStream) flush() error {
	s.begin()
	return http.NewResponseController(s.w).Flush()
}

func (s *logStream) emit(chunk wire.LogChunk) (err error) {
	s.begin()
	if s.plain {
		_, err = s.w.Write(chunk.Data)
	} else {
		err = json.NewEncoder(s.w).Encode(api.StreamFrame{File: chunk.File, Offset: chunk.Offset, Data: chunk.Data})
	}
	if err != nil {
		return err
	}
	return s.flush()
}
