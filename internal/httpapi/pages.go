package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/berth-project/berth/internal/problem"
)

const logsPrefix = "/v1/client/fs/logs/"

// private keeps web pages from an endpoint that shows or enters a task. The guard does not
// cover it: a WebSocket opens with a GET, and a page that has pointed its own name at this
// agent sends no Origin with a read. The web UI may read logs, and is told from such a
// page by the name under which it was loaded.
func (h *handler) private(serve endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		host := (&url.URL{Host: r.Host}).Hostname()
		_, notAddress := netip.ParseAddr(host)
		// A page can change the values of these headers, but not leave out both.
		browser := strings.HasPrefix(r.UserAgent(), "Mozilla/") || r.Header["Accept-Language"] != nil
		site := r.Header.Get("Sec-Fetch-Site")
		ownPage := site == "same-origin" && strings.HasPrefix(r.URL.Path, logsPrefix)
		switch {
		case r.Header.Get("Origin") != "" || site != "" && site != "none" && !ownPage:
			return problem.New(problem.Untrusted, "a web page may not reach a task's files, logs or commands")
		case h.foreignHost(r) || browser && notAddress != nil && host != "localhost":
			return problem.New(problem.Untrusted, "a task's files, logs and commands are not served under the name %q", r.Host).
				Fix("Reach this agent by its IP address, or as localhost.")
		}
		return serve(w, r)
	}
}
