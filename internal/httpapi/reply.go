package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/berth-project/berth/internal/problem"
)

// setIndex never sends zero, with which a client's next query would not block.
func (h *handler) setIndex(w http.ResponseWriter, index int64) {
	_, known := h.server.Leader()
	w.Header().Set("X-Nomad-Index", strconv.FormatInt(max(index, 1), 10))
	w.Header().Set("X-Nomad-LastContact", "0")
	w.Header().Set("X-Nomad-KnownLeader", strconv.FormatBool(known))
}

func reply[T any](w http.ResponseWriter, status int, body T) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encode the reply: %w", err)
	}
	replyEncoded(w, status, encoded)
	return nil
}

func replyEncoded(w http.ResponseWriter, status int, encoded []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(encoded, '\n')) // A client that has gone needs no reply.
}

func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	p := problem.From(err)
	if p.Code == problem.Internal && r.Context().Err() == nil {
		h.log.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	w.Header().Set(problemHeader, string(p.Code))
	refuse(w, p.Code.HTTPStatus(), unmistakable(r, p.Code, err.Error()))
}

// refuse ends the text without a newline, since clients quote it within a line of their own.
func refuse(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}

const problemHeader = "X-Berth-Problem"

// Refuse answers with a problem that was met before any route.
func Refuse(w http.ResponseWriter, why *problem.Problem) {
	w.Header().Set(problemHeader, string(why.Code))
	refuse(w, why.Code.HTTPStatus(), why.Error())
}
