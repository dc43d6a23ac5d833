package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASnapshotIsNotServedUnderAnotherSitesName(t *testing.T) {
	f := start(t)
	require.Equal(t, http.StatusForbidden, f.send("GET", "/v1/operator/snapshot", "", "Host", "site.example").status)
	require.Contains(t, f.send("GET", "/v1/operator/snapshot", "", "Host", "localhost").body, nodeID)
}

func TestARemovalMustNameOneServerThatMayGo(t *testing.T) {
	f := start(t)
	for query, says := range map[string]string{
		"":                     "either",
		"?id=server&address=a": "either",
		"?address=127.0.0.1:1": "not found",
		"?id=other":            `no server named "other"`,
		"?id=server":           "the only server",
	} {
		require.Contains(t, f.send("DELETE", "/v1/operator/raft/peer"+query, "").body, says)
	}
}
