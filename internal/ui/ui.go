// Package ui serves the web UI: static files that use only the public API, with the
// rights of whoever opens them. They hold no data, so they need no token themselves.
package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed index.html assets
var files embed.FS

const root = "/ui/"

// policy lets a page load only from its own agent, and forbids inline code, framing, and
// every way of turning a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes are fixed, since the machine's own table may be wrong, and browsers
// refuse a module of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Before serves the UI at /ui/, leads there from / and /ui, and passes all else to the API.
func Before(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, beneath := strings.CutPrefix(r.URL.Path, root)
		switch entrance := r.URL.Path == "/" || r.URL.Path == "/ui"; {
		case !beneath && !entrance:
			api.ServeHTTP(w, r)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "the web UI takes GET and HEAD; the API is under /v1", http.StatusMethodNotAllowed)
		case entrance:
			http.Redirect(w, r, root, http.StatusTemporaryRedirect)
		case strings.HasPrefix(name, "assets/"):
			serve(w, r, name)
		default:
			serve(w, r, "index.html") // Its script picks the page by the address.
		}
	})
}

// serve has the browser ask again each time, so that an upgrade takes effect at once.
func serve(w http.ResponseWriter, r *http.Request, name string) {
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
