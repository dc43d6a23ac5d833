package httpapi

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheShieldTellsPagesFromClients(t *testing.T) {
	const browser = "User-Agent=Mozilla/5.0 Accept-Language=en "
	shield := Shield(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), []string{"proxy.test"})
	for _, c := range []struct {
		what, request, headers string
		served, lan            bool
	}{
		{what: "a client under a name", request: "PUT http://agent.test/v1/jobs", served: true},
		{what: "a client under the bound address", request: "GET http://0.0.0.0/v1/jobs", served: true},
		{what: "Node's fetch", request: "GET http://agent.test/v1/jobs", headers: "Accept-Language=* Sec-Fetch-Mode=cors", served: true},
		{what: "the UI", request: "PUT http://localhost/v1/jobs", headers: browser + "Origin=http://localhost Sec-Fetch-Site=same-origin", served: true},
		{what: "the address bar", request: "GET http://[::1]/v1/jobs", headers: browser + "Sec-Fetch-Site=none", served: true},
		{what: "a listed name", request: "GET http://Proxy.test:80/v1/jobs", headers: browser, served: true},
		{what: "a name in the certificate", request: "GET https://agent.test/v1/jobs", headers: browser, served: true},
		{what: "a name on the network", request: "GET http://agent.test/ui/", headers: browser, lan: true, served: true},
		{what: "a link to the UI", request: "GET http://localhost/ui/jobs", headers: browser + "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=document", served: true},

		{what: "a link to the API", request: "GET http://localhost/v1/jobs", headers: browser + "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=document"},
		{what: "an image", request: "GET http://localhost/v1/volume/csi/a/export", headers: browser + "Sec-Fetch-Site=cross-site"},
		{what: "another port's page", request: "GET http://localhost/v1/jobs", headers: browser + "Sec-Fetch-Site=same-site"},
		{what: "another origin", request: "GET https://localhost/v1/jobs", headers: "Origin=https://page.test", lan: true},
		{what: "a hidden origin", request: "PUT http://localhost/v1/jobs", headers: "Origin=null"},
		{what: "a rebound read", request: "GET http://page.test/v1/vars", headers: browser},
		{what: "a rebound read with another agent", request: "GET http://page.test/v1/vars", headers: "User-Agent=curl Accept-Language="},
		{what: "a rebound write", request: "PUT http://page.test/v1/jobs", headers: "Origin=http://page.test"},
		{what: "the UI, rebound", request: "GET http://page.test/ui/", headers: browser},
		{what: "the unspecified address", request: "GET http://0.0.0.0/v1/jobs", headers: browser},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		local := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
		if c.lan {
			local.IP = net.IPv4(10, 77, 0, 1)
		}
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, local), method, target, nil)
		for header := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(header, "=")
			r.Header.Set(name, value)
		}
		w := httptest.NewRecorder()
		shield.ServeHTTP(w, r)
		assert.Equal(t, c.served, w.Code == http.StatusOK, "%s: %s", c.what, w.Body)
	}
}

func TestWhatIsAudited(t *testing.T) {
	const secret = "0f0f0f0f-hunter2"
	answer := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { refuse(w, status, secret) }
	}
	ok, export := answer(http.StatusOK), "GET /v1/volume/csi/a/export"
	for _, c := range []struct {
		request string
		serve   http.HandlerFunc
		want    string
	}{
		{"GET /v1/jobs", ok, ""},
		{"PUT /v1/search", ok, ""},
		{"PUT /v1/jobs", func(http.ResponseWriter, *http.Request) {}, "answered 200;"},
		{"PATCH /" + strings.Repeat("x", 5000), answer(http.StatusNotFound), "answered 404;"},
		{"DELETE /v1/acl/token/" + secret, answer(http.StatusNotFound), "answered 404;"},
		{"GET /v1/operator/snapshot", answer(http.StatusForbidden), "answered 403;"},
		{"GET /v1/client/allocation/a/%65xec?command=" + secret, answer(http.StatusSwitchingProtocols), "answered 101;ended 101;"},
		{export, ok, "answered 200;ended 200;"},
		{export, func(w http.ResponseWriter, r *http.Request) { ok(w, r); panic(http.ErrAbortHandler) }, "answered 200;broken 200;"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		r := httptest.NewRequest(method, target, strings.NewReader(secret))
		r.Header.Set("X-Nomad-Token", secret)
		r.TLS = new(tls.ConnectionState)
		var got string
		handler := Audit(c.serve, func(entry AuditEntry) {
			got += fmt.Sprint(entry.Stage, " ", entry.Status, ";")
			line, err := json.Marshal(entry)
			require.NoError(t, err)
			assert.NotContains(t, string(line), "hunter2")
			assert.Less(t, len(line), 1000)
		})
		func() {
			defer func() { _ = recover() }() // The server would.
			handler.ServeHTTP(httptest.NewRecorder(), r)
		}()
		assert.Equal(t, c.want, got, "%.60s", c.request)
	}
}
