package httpapi

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// AuditEntry is one line of the audit log. It holds nothing of a body but names.
type AuditEntry struct {
	Time time.Time
	// Request is the same in the two entries of a stream.
	Request string
	// Stage is "answered", and then for a stream "ended" or "broken".
	Stage string
	// Accessor and Token name the ACL token, and Certificate the subject of the client's.
	Accessor    string `json:",omitempty"`
	Token       string `json:",omitempty"`
	Certificate string `json:",omitempty"`
	From        string
	Method      string
	Path        string
	Namespace   string `json:",omitempty"`
	// Subject is what the request concerns, where only its body says.
	Subject    string            `json:",omitempty"`
	Parameters map[string]string `json:",omitempty"`
	Status     int
	Problem    problem.Code `json:",omitempty"`
}

// longestAudited bounds each text that a client chooses.
const longestAudited = 256

var (
	// auditedParameters cannot hold a secret, as exec's command can.
	auditedParameters = []string{
		"address", "cas", "force", "forget", "id", "no_shutdown_delay", "node", "plugin_id", "purge", "replace", "snapshot_id", "task", "tty",
	}
	// questions are sent with PUT, and change nothing.
	questions = []string{"/v1/jobs/parse", validateRoute, "/v1/search", "/v1/search/fuzzy"}
	// weightyReads enter a task, or carry data off.
	weightyReads = []string{"/v1/client/allocation/{id}/exec", "/v1/volume/csi/{id}/export", snapshotRoute}
)

// Audit records each request that may change something, and the weighty reads, whatever
// their outcome. The entry is made before the client hears the answer.
func Audit(next http.Handler, record func(AuditEntry)) http.Handler {
	// A mux finds a route in every spelling that the API's own would.
	weighty := http.NewServeMux()
	for _, pattern := range weightyReads {
		weighty.Handle(pattern, next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		audited := !slices.Contains(questions, r.URL.EscapedPath())
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions
		if reads {
			_, pattern := weighty.Handler(r)
			audited = pattern != ""
		}
		if !audited {
			next.ServeHTTP(w, r)
			return
		}
		a := &auditor{ResponseWriter: w, record: record, entry: auditEntryOf(r), streams: reads}
		a.request, _ = withTicket(r.WithContext(context.WithValue(r.Context(), auditorKey{}, a)))
		aborted := true
		defer func() { a.finish(aborted) }()
		next.ServeHTTP(a, a.request)
		aborted = false
	})
}

func auditEntryOf(r *http.Request) AuditEntry {
	query := r.URL.Query()
	entry := AuditEntry{
		Request: rand.Text(), From: r.RemoteAddr, Method: clipped(r.Method), Path: clipped(r.URL.EscapedPath()),
		Namespace: clipped(query.Get("namespace")), Parameters: map[string]string{},
	}
	for _, name := range auditedParameters {
		if query.Has(name) {
			entry.Parameters[name] = clipped(query.Get(name))
		}
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		entry.Certificate = clipped(r.TLS.PeerCertificates[0].Subject.String())
	}
	return entry
}

func clipped(text string) string {
	if len(text) > longestAudited {
		return strings.ToValidUTF8(text[:longestAudited], "") + "…"
	}
	return text
}

type auditorKey struct{}

// concerns tells the audit log what a request is about, if its path does not.
func concerns(r *http.Request, namespace, subject string) {
	if a, ok := r.Context().Value(auditorKey{}).(*auditor); ok {
		a.entry.Namespace, a.entry.Subject = clipped(namespace), clipped(subject)
	}
}

// auditor watches one reply.
type auditor struct {
	http.ResponseWriter
	request *http.Request
	record  func(AuditEntry)
	entry   AuditEntry
	// streams says that the reply goes on after its status, and may yet fail.
	streams bool
}

func (a *auditor) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *auditor) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		a.answer(status)
	}
	a.ResponseWriter.WriteHeader(status)
}

func (a *auditor) Write(p []byte) (int, error) {
	a.answer(http.StatusOK)
	return a.ResponseWriter.Write(p)
}

// FlushError is what [http.ResponseController.Flush] calls.
func (a *auditor) FlushError() error {
	a.answer(http.StatusOK)
	a.streams = true
	return http.NewResponseController(a.ResponseWriter).Flush()
}

func (a *auditor) answer(status int) {
	if a.entry.Status != 0 {
		return
	}
	a.entry.Status = status
	a.entry.Accessor, a.entry.Token = caller(a.request)
	// What names no token may be a token's secret, given in place of its accessor.
	const tokens, hint = "/v1/acl/token/", 8
	if id, ok := strings.CutPrefix(a.entry.Path, tokens); ok && status >= http.StatusBadRequest && len(id) > hint {
		a.entry.Path = tokens + id[:hint] + "…"
	}
	a.note("answered")
}

func (a *auditor) finish(aborted bool) {
	if aborted {
		a.answer(http.StatusInternalServerError)
	}
	a.answer(http.StatusOK)
	switch header := a.Header(); {
	case a.entry.Status >= http.StatusBadRequest:
	case aborted || header.Get(problemHeader) != "" || header.Get(nomadcompat.ErrorTrailer) != "":
		a.note("broken")
	case a.streams:
		a.note("ended")
	}
}

func (a *auditor) note(stage string) {
	a.entry.Time, a.entry.Stage = time.Now().UTC(), stage
	a.entry.Problem = problem.Code(a.Header().Get(problemHeader))
	a.record(a.entry)
}
