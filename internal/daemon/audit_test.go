package daemon

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi"
)

func newTrail(t *testing.T) (*auditTrail, *strings.Builder) {
	var log strings.Builder
	return &auditTrail{dir: filepath.Join(t.TempDir(), "audit"), fileBytes: 1000, log: slog.New(slog.NewTextHandler(&log, nil))}, &log
}

func (t *auditTrail) lines(test *testing.T, name string) []string {
	text, err := os.ReadFile(filepath.Join(t.dir, name))
	require.NoError(test, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func TestAFloodOfRefusalsIsBoundedAndSparesTheRest(t *testing.T) {
	trail, log := newTrail(t)
	trail.record(httpapi.AuditEntry{Path: "/kept", Status: http.StatusOK})
	const flood = 500
	for n := range flood {
		trail.record(httpapi.AuditEntry{Request: strconv.Itoa(n), Status: http.StatusForbidden})
	}
	require.Empty(t, log.String())
	require.Contains(t, trail.lines(t, "accepted.jsonl")[0], "/kept")

	files, err := filepath.Glob(filepath.Join(trail.dir, "refused.jsonl*"))
	require.NoError(t, err)
	require.Len(t, files, auditRotations+1)
	next := flood
	for _, file := range files {
		lines := trail.lines(t, filepath.Base(file))
		require.Less(t, len(strings.Join(lines, "\n")), int(trail.fileBytes))
		next -= len(lines)
		for i, line := range lines {
			var entry httpapi.AuditEntry
			require.NoError(t, json.Unmarshal([]byte(line), &entry))
			require.Equal(t, strconv.Itoa(next+i), entry.Request, "the newest entries are all there, in order")
		}
	}
}

func TestAnEntryThatCannotBeWrittenGoesToTheAgentsLog(t *testing.T) {
	trail, log := newTrail(t)
	file := filepath.Join(trail.dir, "accepted.jsonl")
	require.NoError(t, os.MkdirAll(file, 0o700))
	trail.fileBytes = auditFileBytes
	trail.record(httpapi.AuditEntry{Path: "/homeless", Status: http.StatusOK})
	require.Regexp(t, "level=ERROR.*audit log.*/homeless", log.String())

	require.NoError(t, os.Remove(file))
	require.NoError(t, os.WriteFile(file, []byte(`{"torn`), 0o600))
	trail.record(httpapi.AuditEntry{Path: "/whole", Status: http.StatusOK})
	require.True(t, json.Valid([]byte(trail.lines(t, "accepted.jsonl")[1])))
	require.NotContains(t, log.String(), "/whole")
}
