package httpapi

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func (h *handler) forceLaunch(r *http.Request) (*nomadcompat.LaunchedView, error) {
	child, err := h.server.ForceLaunch(r.Context(), jobKey(r))
	if err != nil {
		return nil, err
	}
	return &nomadcompat.LaunchedView{JobID: child.Key.ID, EvalID: string(child.Eval), EvalCreateIndex: uint64(h.server.State().Index)}, nil
}

var childPath = regexp.MustCompile(`^/v1/job/(.+` + model.ChildInfix + `\d+)(/.+)?$`)

// withChildEscaped lets a URL spell a child's ID with a bare slash, as people type it.
func withChildEscaped(r *http.Request) *http.Request {
	parts := childPath.FindStringSubmatch(r.URL.EscapedPath())
	if parts == nil {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.RawPath = "/v1/job/" + strings.ReplaceAll(parts[1], "/", "%2F") + parts[2]
	return r
}
