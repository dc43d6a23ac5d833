package daemon

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/problem"
)

// gatePatience lets a request that arrives during an ordinary start succeed.
const gatePatience = 3 * time.Second

// gate is the HTTP port. Until the API is there, it says what the agent waits for.
type gate struct {
	reason atomic.Pointer[problem.Problem]
	once   sync.Once
	opened chan struct{}
	api    http.Handler
}

func newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.waitFor(problem.New(problem.Unavailable, "the agent is starting"))
	return g
}

func (g *gate) waitFor(reason *problem.Problem) { g.reason.Store(reason) }

// open counts only the first time.
func (g *gate) open(api http.Handler) {
	g.once.Do(func() { g.api = api; close(g.opened) })
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case <-g.opened:
	default:
		select {
		case <-g.opened:
		case <-time.After(gatePatience):
			refuse(w, g.reason.Load())
			return
		}
	}
	g.api.ServeHTTP(w, r)
}

func refuse(w http.ResponseWriter, p *problem.Problem) {
	w.Header().Set("X-Berth-Problem", string(p.Code))
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(p.Code.HTTPStatus())
	_, _ = io.WriteString(w, p.Error()) // A client that has gone needs no reply.
}

// nodeSelf is the part of [api.AgentSelf] that an agent without a server can fill.
type nodeSelf struct {
	Config struct {
		NodeName, Region, Datacenter string
		Version                      struct{ Version string }
	} `json:"config"`
	Member api.AgentMember              `json:"member"`
	Stats  map[string]map[string]string `json:"stats"`
}

// nodeAPI is the API of an agent without a server. It passes nothing on, since a node
// may write only what is its own.
func nodeAPI(about httpapi.Agent, servers func() []string, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	httpapi.Monitor(mux, about, func(w http.ResponseWriter, _ *http.Request) {
		self := nodeSelf{Stats: map[string]map[string]string{
			"client": {"node_id": string(about.NodeID), "known_servers": strings.Join(servers(), ",")},
		}}
		self.Config.NodeName, self.Config.Region, self.Config.Datacenter = about.Name, api.GlobalRegion, about.Datacenter
		self.Config.Version.Version, self.Member.Name = about.Version, about.Name
		reply(w, http.StatusOK, self)
	}, log)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, problem.New(problem.Invalid, "agent %s has no server, and answers only /v1/agent/health, /v1/agent/self and /v1/metrics", about.Name).
			Fix("Set BERTH_ADDR to the HTTP port of one of the servers, whose rpc ports are %s.", strings.Join(servers(), ", ")))
	})
	return mux
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A client that has gone needs no reply.
}
