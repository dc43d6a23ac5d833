// Package httpapi answers Nomad's HTTP API. A handler decodes a request, reads one
// snapshot or makes one call to the server, and encodes a view; it decides nothing.
package httpapi

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
)

// Agent is what the API says about the process that serves it.
type Agent struct {
	Name       string
	Datacenter string
	Version    string
	// Addr is the IP address and port of the API.
	Addr string
	// Names are the host names that the operator has declared the agent's own.
	Names []string
	// NodeID is empty for an agent that has no node.
	NodeID model.NodeID
	// Linked says why that node has no link, or returns nil. It may itself be nil.
	Linked func() error
	// Metrics are that node's. It may be nil.
	Metrics prometheus.Gatherer
	// Grant looks a token up for an agent that has no server.
	Grant func(context.Context, model.TokenDigest) (access.Grant, *problem.Problem)
}

type handler struct {
	server *server.Server
	agent  Agent
	log    *slog.Logger
}

// methods are the operations of one route.
type methods map[string]operation

// New returns the API of the server, which belongs behind a [Shield].
func New(s *server.Server, agent Agent, log *slog.Logger) http.Handler {
	h := &handler{server: s, agent: agent, log: log}
	mux := h.mux(h.routes(), noRoute)
	pools := h.mux(h.poolRoutes(), noRoute)
	return cleanOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, poolPrefix) {
			pools.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, withChildEscaped(r))
		}
	}))
}

func (h *handler) mux(routes map[string]methods, otherwise http.HandlerFunc) *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, route := range routes {
		mux.Handle(pattern, h.dispatch(route))
	}
	mux.Handle("/", otherwise)
	return mux
}

func (h *handler) dispatch(route methods) http.Handler {
	if put, ok := route[http.MethodPut]; ok {
		route[http.MethodPost] = put
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(route)), ", ")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		op, ok := route[r.Method]
		if !ok {
			w.Header().Set("Allow", allowed)
			refuse(w, http.StatusMethodNotAllowed, fmt.Sprintf("this route takes %s, not %s", allowed, r.Method))
			return
		}
		if r.Pattern != snapshotRoute && r.Pattern != importRoute {
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		}
		err := checkParameters(r)
		if err == nil {
			err = h.catchUp(r)
		}
		if err == nil {
			err = h.perform(op, w, r)
		}
		if err != nil {
			h.fail(w, r, err)
		}
	})
}

// cleanOnly keeps the mux from redirecting an unclean path, which would turn the deletion
// of one thing into that of another.
func cleanOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if escaped := r.URL.EscapedPath(); escaped != path.Clean(escaped) {
			noRoute(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	refuse(w, http.StatusNotFound, fmt.Sprintf("Berth has no route %s", r.URL.EscapedPath()))
}

// withoutQuorum are the routes that must answer while the cluster is in trouble.
var withoutQuorum = []string{healthRoute, metricsRoute, "/v1/agent/self", "/v1/agent/members", "/v1/status/leader"}

// catchUp lets a request see every write that any server acknowledged before it.
func (h *handler) catchUp(r *http.Request) error {
	if stale, err := allowsStale(r); err != nil || stale || slices.Contains(withoutQuorum, r.Pattern) {
		return err
	}
	err := h.server.Sync(r.Context())
	if problem.Is(err, problem.NoQuorum) && r.Method != http.MethodGet {
		refusal := *problem.From(err)
		refusal.Message += "; nothing was stored"
		return &refusal
	}
	return err
}

var childPath = regexp.MustCompile(`^/v1/job/(.+(?:` + model.ChildInfix + `\d+|` + model.DispatchInfix + `\d+-[0-9a-f]+))(/.+)?$`)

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
