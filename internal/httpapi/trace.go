package httpapi

import (
	"net/http"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func (h *handler) traceVolume(r *http.Request) (*model.Trace, error) {
	if namespace(r) == everyNamespace {
		return nil, problem.New(problem.Invalid, "a trace needs one namespace, not %q", everyNamespace)
	}
	return h.server.Trace(r.Context(), volumeKey(r))
}
