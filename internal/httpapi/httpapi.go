// Package httpapi answers Nomad's HTTP API. A handler decodes a request, reads one
// snapshot or makes one call to the server, and encodes a view; it decides nothing.
package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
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

// endpoint answers one method of one route. It returns an error only if it has written nothing.
type endpoint func(http.ResponseWriter, *http.Request) error

// methods are the operations of one route.
type methods map[string]operation

// New returns the API of the server, which belongs behind a [Shield].
func New(s *server.Server, agent Agent, log *slog.Logger) http.Handler {
	h := &handler{server: s, agent: agent, log: log}
	mux := h.mux(h.routes())
	pools := h.mux(h.poolRoutes())
	return cleanOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, poolPrefix) {
			pools.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, withChildEscaped(r))
		}
	}))
}

func (h *handler) mux(routes map[string]methods) *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, route := range routes {
		mux.Handle(pattern, h.dispatch(route))
	}
	mux.HandleFunc("/", noRoute)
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

// read makes an endpoint of a function of one snapshot, and gives it blocking queries.
func read[T any](h *handler, show func(model.State, *http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := refusePaging(r); err != nil {
			return err
		}
		s, err := h.await(r)
		if err == nil {
			err = readmit(s, r)
		}
		if err != nil {
			return err
		}
		h.setIndex(w, s.Index)
		view, err := show(s, r)
		if err != nil {
			return err
		}
		return reply(w, http.StatusOK, view)
	}
}

// write makes an endpoint of a function that may change the state.
func write[T any](h *handler, do func(*http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if namespace(r) == everyNamespace {
			return problem.New(problem.Invalid, "a change needs one namespace, not %q", everyNamespace)
		}
		return global(h, do)(w, r)
	}
}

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
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(encoded, '\n')) // A client that has gone needs no reply.
	return nil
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
