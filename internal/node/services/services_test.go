package services

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/berth-project/berth/internal/model"
)

func probeAt(t *testing.T, listener net.Listener, kind model.CheckType, check model.Check) answer {
	check.Type = kind
	check.Address, check.Port, _ = net.SplitHostPort(listener.Addr().String())
	if check.Timeout == 0 {
		check.Timeout = time.Minute
	}
	return probe(t.Context(), nil, &check)
}

func TestHTTPProbes(t *testing.T) {
	routes := http.NewServeMux()
	routes.HandleFunc("/{$}", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		http.Error(w, fmt.Sprint(r.Method, " ", r.Host, " ", r.URL.RawQuery, r.Header["X-Key"], string(body)), http.StatusTooManyRequests)
	})
	routes.HandleFunc("/long", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("é", mostOutput), http.StatusInternalServerError)
	})
	routes.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	routes.Handle("/near", http.RedirectHandler("/long", http.StatusFound))
	plain, secure := httptest.NewServer(routes), httptest.NewUnstartedServer(routes)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer plain.Close()
	defer secure.Close()
	routes.Handle("/far", http.RedirectHandler(secure.URL+"/long", http.StatusFound))
	ask := func(check model.Check) answer { return probeAt(t, plain.Listener, model.HTTPCheck, check) }

	assert.Equal(t, answer{model.CheckWarning, "429 Too Many Requests\nPOST site q=1[a b]ping", 429},
		ask(model.Check{Method: "POST", Path: "echo?q=1", Body: "ping", Header: map[string][]string{"host": {"site"}, "x-key": {"a", "b"}}}))
	near := ask(model.Check{Path: "/near"})
	assert.Equal(t, model.CheckCritical, near.health)
	assert.InDelta(t, mostOutput-1, len(near.output), 1)
	assert.Equal(t, answer{model.CheckPassing, "302 Found", 302}, ask(model.Check{Path: "/far"}))
	assert.Equal(t, answer{model.CheckCritical, "no answer within 10ms", 0}, ask(model.Check{Path: "/hang", Timeout: 10 * time.Millisecond}))

	untrusted := probeAt(t, secure.Listener, model.HTTPCheck, model.Check{TLS: true, Path: "/?key=hidden"})
	assert.Contains(t, untrusted.output, "certificate")
	assert.NotContains(t, untrusted.output, "hidden")
	assert.Equal(t, model.CheckPassing, probeAt(t, secure.Listener, model.HTTPCheck, model.Check{TLS: true, TLSSkipVerify: true}).health)
}

func TestGRPCProbes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, statuses := grpc.NewServer(), grpchealth.NewServer()
	statuses.SetServingStatus("busy", health.HealthCheckResponse_NOT_SERVING)
	health.RegisterHealthServer(server, statuses)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	assert.Equal(t, answer{model.CheckPassing, "SERVING", 0}, probeAt(t, listener, model.GRPCCheck, model.Check{}))
	assert.Equal(t, answer{model.CheckCritical, "NOT_SERVING", 0}, probeAt(t, listener, model.GRPCCheck, model.Check{GRPCService: "busy"}))
}

// scriptedHost answers each run of a script with the next digit, and writes down what follows.
type scriptedHost struct {
	set     *Set
	started time.Time
	codes   string
	heard   []string
}

func (h *scriptedHost) Exec(ctx context.Context, _ string, _ []string, output io.Writer) (int, error) {
	if h.codes == "" {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	code := int(h.codes[0] - '0')
	h.codes = h.codes[1:]
	_, err := fmt.Fprint(output, time.Now())
	return code, err
}

func (h *scriptedHost) hear(what any) {
	h.heard = append(h.heard, fmt.Sprint(time.Since(h.started), " ", what))
}
func (h *scriptedHost) Started(string) time.Time { return h.started }
func (h *scriptedHost) Restart(string, string)   { h.hear("restart") }
func (h *scriptedHost) Changed(context.Context)  { h.hear(h.set.Offers()[0].Checks[0].Health) }

func TestWhatAnswersLeadTo(t *testing.T) {
	for name, c := range map[string]struct {
		check       model.Check
		codes, want string
	}{
		"only changes are told": {model.Check{}, "0001122", "1s passing, 4s warning, 6s critical"},
		"thresholds": {
			model.Check{PassAfter: 2, WarnAfter: 2, FailAfter: 3}, "0200202220", "4s passing, 8s warning, 9s critical"},
		"a pass clears the strikes": {
			model.Check{Restart: model.CheckRestart{Limit: 2}}, "2021", "1s critical, 2s passing, 3s critical, 4s warning, 4s restart"},
		"grace": {
			model.Check{Restart: model.CheckRestart{Limit: 2, Grace: 3 * time.Second}}, "22222", "1s critical, 4s restart"},
		"ignored warnings": {
			model.Check{Restart: model.CheckRestart{Limit: 1, IgnoreWarnings: true}}, "112", "1s warning, 3s critical, 3s restart"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				host := &scriptedHost{started: time.Now(), codes: c.codes}
				host.set = NewSet(host, nil)
				c.check.Type, c.check.Initial, c.check.Interval, c.check.Timeout = model.ScriptCheck, model.CheckPending, time.Second, time.Hour
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				host.set.Keep(ctx, []model.Offer{{Service: model.ServiceSpec{Checks: []model.Check{c.check}}}})
				host.set.Wait()
				assert.Equal(t, "0s pending, "+c.want, strings.Join(host.heard, ", "))
			})
		})
	}
}
