package httpapi

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/problem"
)

func TestOnlyWhatIsGoneReadsAs404ToTerraform(t *testing.T) {
	h := new(handler)
	said := func(method, route string, code problem.Code) string {
		r, w := httptest.NewRequestWithContext(t.Context(), method, "/", nil), httptest.NewRecorder()
		r.Pattern = route
		h.fail(w, r, problem.New(code, "db-404 at 127.0.0.1:40404"))
		return w.Body.String()
	}
	for _, route := range terraformReads {
		require.Contains(t, h.routes(), route)
		require.NotContains(t, said(http.MethodGet, route, problem.NoQuorum), "404")
		require.Contains(t, said(http.MethodGet, route, problem.NotFound), "db-404")
		require.Contains(t, said(http.MethodPut, route, problem.NoQuorum), "db-404")
	}
	require.Contains(t, said(http.MethodGet, "/v1/nodes", problem.NoQuorum), "db-404")
}
