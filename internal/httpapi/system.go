package httpapi

import "net/http"

func (h *handler) collect(r *http.Request) (done, error) {
	return done{}, h.server.Collect(r.Context())
}

// reconcileSummaries has nothing to do, since a summary is counted whenever it is read.
func reconcileSummaries(*http.Request) (done, error) { return done{}, nil }
