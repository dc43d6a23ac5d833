package engines

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"
)

// Login is what a [Registry] demands. The zero value lets everybody in.
type Login struct{ Username, Password string }

// Registry serves images over plain HTTP on loopback.
type Registry struct {
	// Host is the address that begins the names of its images.
	Host string

	t     *testing.T
	login Login
	store http.Handler
	pulls atomic.Int64
	// gate is held while downloads are.
	gate sync.RWMutex
}

// StartRegistry starts an empty registry, which ends with the test.
func StartRegistry(t *testing.T, login Login) *Registry {
	t.Helper()
	r := &Registry{t: t, login: login, store: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

// Push stores an image whose Name has no registry, as "app:1", and returns its full name.
func (r *Registry) Push(image Image) string {
	r.t.Helper()
	backDoor := httptest.NewServer(r.store)
	defer backDoor.Close()
	tag, err := name.NewTag(backDoor.Listener.Addr().String() + "/" + image.Name)
	require.NoError(r.t, err)
	require.NoError(r.t, remote.Write(tag, image.build(r.t), remote.WithContext(r.t.Context())))
	return r.Host + "/" + image.Name
}

// Pulls counts how often a tag was resolved by a client that was let in. Both engines
// do that once per pull, with a HEAD request.
func (r *Registry) Pulls() int { return int(r.pulls.Load()) }

// Hold stalls every download of a blob until release is called, or the test ends.
func (r *Registry) Hold() (release func()) {
	r.gate.Lock()
	release = sync.OnceFunc(r.gate.Unlock)
	r.t.Cleanup(release)
	return release
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	username, password, _ := request.BasicAuth()
	if r.login != (Login{}) && r.login != (Login{username, password}) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`)
		return
	}
	switch path := request.URL.Path; {
	case strings.Contains(path, "/blobs/"):
		r.gate.RLock()
		defer r.gate.RUnlock()
	case strings.Contains(path, "/manifests/") && request.Method == http.MethodHead:
		r.pulls.Add(1)
	}
	r.store.ServeHTTP(w, request)
}
