// Package admit bounds what the API's clients can hold open, so that writes and health checks
// are answered however many others wait. A client is an IP address.
package admit

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	mostWaitsOfAClient    = 2000
	mostWaits             = 8000
	mostRequestsOfAClient = 1000
	mostRequests          = 4000
	mostIdle              = 4000
	longestHeader         = 64 << 10
	headerPatience        = 10 * time.Second
	bodyPatience          = 2 * time.Minute
)

// Share is how many of something one client may have, and how many all may.
type Share struct{ Each, All int }

// Limits are those of one port.
type Limits struct {
	// Waits are blocking queries and streams, and Requests are all others that are under way.
	Waits, Requests Share
	// Idle are the connections without a request. Past that number, the oldest is closed.
	Idle int
	// Header and Body are how long a client may take to send each.
	Header, Body time.Duration
}

// Usual returns the stated limits, scaled down if they could take more than half of the process's files.
func Usual() Limits {
	const wanted = 2 * (mostWaits + mostRequests + mostIdle)
	files := syscall.Rlimit{Cur: wanted}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // It fails only for an unknown resource.
	scaled := func(n int) int { return n * int(min(files.Cur, wanted)) / wanted }
	return Limits{
		Waits:    Share{scaled(mostWaitsOfAClient), scaled(mostWaits)},
		Requests: Share{scaled(mostRequestsOfAClient), scaled(mostRequests)},
		Idle:     scaled(mostIdle), Header: headerPatience, Body: bodyPatience,
	}
}

// Apply makes a server that has its handler keep to the limits.
func (l Limits) Apply(server *http.Server) {
	server.Handler = &door{
		next: server.Handler, patience: l.Body,
		waits:    &tally{Share: l.Waits, what: "blocking queries and streams", held: map[string]int{}},
		requests: &tally{Share: l.Requests, what: "requests", held: map[string]int{}},
	}
	server.ConnState = newIdlers(l.Idle).note
	// Go's own refusal does not name its limit, so the door's comes first.
	server.ReadHeaderTimeout, server.MaxHeaderBytes = l.Header, 2*longestHeader
}

type door struct {
	next            http.Handler
	waits, requests *tally
	patience        time.Duration
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if headerSize(r) > longestHeader {
		refuse(w, problem.New(problem.Invalid, "the request's URL and headers are longer than the limit of %d KiB", longestHeader>>10))
		return
	}
	if r.ContentLength != 0 && !uploads(r) {
		// The server lifts the deadline at the body's end.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(d.patience)) // A writer without deadlines is no socket.
	}
	if count := d.tallyOf(r); count != nil {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		if refusal := count.enter(client); refusal != nil {
			w.Header().Set("Retry-After", "1")
			refuse(w, refusal)
			return
		}
		taken := &place{tally: count, client: client, holder: client, reply: w.Header()}
		defer taken.leave()
		r = r.WithContext(context.WithValue(r.Context(), placeKey{}, taken))
	}
	d.next.ServeHTTP(w, r)
}

// place is a request's entry in a tally.
type place struct {
	*tally
	// holder is the client, or else the plugin that the request waits for.
	client, holder string
	reply          http.Header
}

type placeKey struct{}

const pluginsOfAClient = 2

// Charge counts a request that is about to wait for a plugin in that plugin's share, and no longer
// in its client's. So a plugin that hangs can keep out only further requests for itself.
// One client may fill the shares of pluginsOfAClient, which leaves room for other clients.
func Charge(ctx context.Context, plugin model.PluginID) error {
	taken, ok := ctx.Value(placeKey{}).(*place)
	if !ok {
		return nil
	}
	holder := fmt.Sprintf("plugin %q", plugin)
	taken.mu.Lock()
	defer taken.mu.Unlock()
	if taken.held[holder] >= taken.Each {
		taken.reply.Set("Retry-After", "1")
		return problem.New(problem.Unavailable, "%s has the limit of %d open %s waiting for it", holder, taken.Each, taken.what).
			Fix("Try again later; `berth plugin status` shows how it is.")
	}
	if most := pluginsOfAClient * taken.Each; taken.held[taken.charges()] >= most {
		taken.reply.Set("Retry-After", "1")
		return problem.New(problem.Unavailable, "%s has the limit of %d open %s that wait for plugins", taken.client, most, taken.what).
			Fix("Try again later; `berth plugin status` shows how they are.")
	}
	taken.release()
	taken.held[holder]++
	taken.held[taken.charges()]++
	taken.holder = holder
	return nil
}

// charges is the entry that counts what the client has put in plugins' shares.
func (p *place) charges() string { return "charges of " + p.client }

func (p *place) release() {
	if p.drop(p.holder); p.holder != p.client {
		p.drop(p.charges())
	}
}

func (p *place) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total--
	p.release()
}

// tallyOf returns nil for a health check, which is always answered.
func (d *door) tallyOf(r *http.Request) *tally {
	path := r.URL.Path
	switch {
	case r.Method != http.MethodGet:
		return d.requests
	case path == "/v1/agent/health" && r.ContentLength == 0 && !blocks(r):
		return nil
	case blocks(r), path == "/v1/event/stream", strings.HasPrefix(path, "/v1/client/fs/logs/"), strings.HasPrefix(path, "/v1/client/fs/stream/"),
		strings.HasPrefix(path, "/v1/client/allocation/") && strings.HasSuffix(path, "/exec"):
		return d.waits
	default:
		return d.requests
	}
}

func blocks(r *http.Request) bool { return cmp.Or(r.URL.Query().Get("index"), "0") != "0" }

// uploads reports whether the body is an archive, which takes as long as it takes.
func uploads(r *http.Request) bool {
	path := r.URL.Path
	return path == "/v1/operator/snapshot" || strings.HasPrefix(path, "/v1/volume/csi/") && strings.HasSuffix(path, "/import")
}

func headerSize(r *http.Request) int {
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

func refuse(w http.ResponseWriter, p *problem.Problem) {
	w.Header().Set("X-Berth-Problem", string(p.Code))
	w.Header().Set("Connection", "close") // Else the server would wait for the rest of the body.
	http.Error(w, p.Error(), p.Code.HTTPStatus())
}

// tally counts one kind of request.
type tally struct {
	Share
	what string

	mu    sync.Mutex
	held  map[string]int
	total int
}

func (t *tally) enter(client string) *problem.Problem {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.held[client] >= t.Each:
		return problem.New(problem.Unavailable, "%s has the limit of %d open %s for one client", client, t.Each, t.what).Fix("Close some, or try again later.")
	case t.total >= t.All:
		return problem.New(problem.Unavailable, "this agent has the limit of %d open %s in all", t.All, t.what).Fix("Ask another server, or try again later.")
	}
	t.held[client]++
	t.total++
	return nil
}

func (t *tally) drop(holder string) {
	if t.held[holder]--; t.held[holder] == 0 {
		delete(t.held, holder)
	}
}
