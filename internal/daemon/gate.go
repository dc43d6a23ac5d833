package daemon

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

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
			httpapi.Refuse(w, g.reason.Load())
			return
		}
	}
	g.api.ServeHTTP(w, r)
}
