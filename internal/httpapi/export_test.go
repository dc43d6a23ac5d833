package httpapi

import (
	"log/slog"
	"maps"
	"net/http"

	"github.com/berth-project/berth/internal/server"
)

// Operations lists every method of every route, as in "GET /v1/jobs".
func Operations() (all []string) {
	h := new(handler)
	routes := h.routes()
	maps.Copy(routes, h.poolRoutes())
	for pattern, route := range routes {
		for method := range route {
			all = append(all, method+" "+pattern)
		}
	}
	return all
}

// Forgetful serves a route whose row names no right.
func Forgetful(s *server.Server) http.Handler {
	h := &handler{server: s, log: slog.New(slog.DiscardHandler)}
	return h.dispatch(methods{onGet: {serve: read(h, h.getLeader)}})
}
