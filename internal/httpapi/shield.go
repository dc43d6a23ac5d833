package httpapi

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/problem"
)

// Shield keeps other sites' pages from the whole of an agent's port, whose API may ask for
// no credentials. The names are those besides localhost under which its own pages are loaded.
func Shield(next http.Handler, names []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var why *problem.Problem
		switch {
		case crossOrigin(r) && !followsLink(r):
			why = problem.New(problem.Untrusted, "a web page of another origin may not use this API")
		case fromBrowser(r) && onLoopback(r) && !underOwnName(r, names):
			// A site that has pointed its own name at loopback counts as the same origin.
			why = problem.New(problem.Untrusted, "this agent does not serve browsers under the name %q", r.Host).Fix(useOwnName)
		default:
			next.ServeHTTP(w, r)
			return
		}
		Refuse(w, why)
	})
}

const useOwnName = "Reach this agent by its IP address or as localhost, or list the name in its http_names."

// crossOrigin judges reads too, since an export starts work and a WebSocket opens with a GET.
func crossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin != "" && (err != nil || parsed.Host != r.Host)
}

// followsLink lets any site link to the web UI, whose pages act only when asked to.
func followsLink(r *http.Request) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" && (top == "" || top == "ui")
}

func fromBrowser(r *http.Request) bool {
	switch {
	case r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "":
		return true
	case r.Header.Get("Sec-Fetch-Mode") != "":
		return false // This is Node's fetch. A browser never sends it alone, and a page cannot set it.
	default:
		// A page can change the values of these headers, but not leave out both.
		return strings.HasPrefix(r.UserAgent(), "Mozilla/") || r.Header["Accept-Language"] != nil
	}
}

// onLoopback goes by the connection, since a port that is bound to every address is on loopback too.
func onLoopback(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return !ok || local.IP.IsLoopback()
}

// underOwnName reports whether the request's host is one that no other site can have.
// With TLS, the client has checked that against the certificate.
func underOwnName(r *http.Request, names []string) bool {
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
	if addr, err := netip.ParseAddr(host); err == nil && r.TLS == nil {
		// These lead to loopback, yet a browser does not tell them which site asks.
		return !addr.IsUnspecified() && !addr.Is4In6() || !fromBrowser(r)
	}
	return r.TLS != nil || host == "localhost" || slices.Contains(names, host)
}
