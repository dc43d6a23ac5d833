package browser

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

// gatekeeper stands before the agent. The token "reader" may do all but write and read logs,
// "operator" may do all, and no other gets anything from the API.
func (s scene) gatekeeper() *httptest.Server {
	agent, err := url.Parse(rig.Address)
	require.NoError(s.t, err)
	proxy := httputil.NewSingleHostReverseProxy(agent)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("X-Nomad-Token")
		reading := r.Method == http.MethodGet && !strings.Contains(r.URL.Path, "/logs/")
		if strings.HasPrefix(r.URL.Path, "/v1/") && token != "operator" && (token != "reader" || !reading) {
			http.Error(w, "Permission denied", http.StatusForbidden)
			return
		}
		r.Header.Del("X-Nomad-Token")
		proxy.ServeHTTP(w, r)
	}))
}

func (s scene) tokens() {
	gate := s.gatekeeper()
	defer gate.Close()
	defer gate.CloseClientConnections()
	defer s.load(rig.Address)
	signIn := func(token string) {
		s.click(".signin input")
		s.press(token + kb.Enter)
	}

	s.load(gate.URL + "/ui/allocations/" + s.db.ID)
	s.sees(".card", "Not allowed")
	signIn("wrong")
	s.sees(".signin", "does not allow")
	signIn("reader")
	s.sees(card("Events"), "Started")
	s.sees(card("Logs"), "Not allowed")
	s.sees(".signin")

	s.visit("jobs/db")
	s.seesNo(".signin")
	s.click(".actions button", "Stop")
	s.click("dialog [type=submit]")
	s.sees("dialog [role=alert]", "Not allowed")
	s.press(kb.Escape)
	s.seesNo("dialog")

	signIn("operator")
	s.visit("allocations/" + s.db.ID)
	s.sees("berth-log", "ready")
	s.seesNo(".signin")
	s.click("button[title='Sign out']")
	s.sees(".signin", "needs a token")
	assert.NotContains(s.t, s.eval("document.body.innerText"), "db.main")
	assert.Equal(s.t, "0", s.eval("sessionStorage.length"))
}

func (s scene) outage() {
	s.visit("volumes/data")
	recovers := func() {
		s.sees(".pulse", "Live")
		s.seesNo(".outage")
		s.seesNo(".stale")
	}
	saysSo := func() {
		s.sees(".outage", "out of reach", "s ago")
		s.sees(".pulse", "Offline")
		s.sees(".stale "+card("Path"), "db.main[0]")
	}
	recovers()

	// A server that hangs closes no connection.
	require.NoError(s.t, syscall.Kill(s.agent.PID(), syscall.SIGSTOP))
	saysSo()
	require.NoError(s.t, syscall.Kill(s.agent.PID(), syscall.SIGCONT))
	recovers()

	s.agent.Kill()
	saysSo()
	s.agent.Start()
	recovers()
	s.agent.Berth("job", "stop", "-detach", "db")
	s.sees(card("Users"), "No allocation holds")
}
