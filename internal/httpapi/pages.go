package httpapi

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/berth-project/berth/internal/problem"
)

const logsPrefix = "/v1/client/fs/logs/"

// private asks more than the [Shield] for an endpoint that shows or enters a task: of all
// pages, only the web UI may use one, and only to read logs.
func (h *handler) private(serve endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		site := r.Header.Get("Sec-Fetch-Site")
		ownPage := site == "same-origin" && strings.HasPrefix(r.URL.Path, logsPrefix)
		switch {
		case r.Header.Get("Origin") != "" || site != "" && site != "none" && !ownPage:
			return problem.New(problem.Untrusted, "a web page may not reach a task's files, logs or commands")
		case h.foreignHost(r):
			return problem.New(problem.Untrusted, "a task's files, logs and commands are not served under the name %q", r.Host).Fix(useOwnName)
		}
		return serve(w, r)
	}
}

// foreignHost guards what is most private. On loopback, it does not rely on telling browsers from other clients.
func (h *handler) foreignHost(r *http.Request) bool {
	bound, _ := netip.ParseAddrPort(h.agent.Addr)
	return (bound.Addr().IsLoopback() || fromBrowser(r)) && !underOwnName(r, h.agent.Names)
}
