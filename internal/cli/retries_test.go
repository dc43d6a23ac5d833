package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func retried(times int) problem.Problem {
	return problem.Problem{Code: problem.PluginFailed, Message: "the call failed", Retry: time.Unix(int64(times), 0)}
}

func TestARetryIsNoNews(t *testing.T) {
	var out strings.Builder
	c := &client{printer: printer{out: &out, err: &out}}
	m := &meter{out: &out, told: map[string]bool{}}
	m.waiting(retried(1))
	m.waiting(retried(2))
	require.Equal(t, 1, strings.Count(out.String(), "the call failed"))

	asked := 0
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked++
		snap := &nomadcompat.SnapshotView{Waits: []problem.Problem{retried(asked)}}
		snap.IsReady = asked > 3
		w.Header().Set("X-Nomad-Index", fmt.Sprint(asked))
		w.Header().Set("X-Nomad-LastContact", "0")
		_ = json.NewEncoder(w).Encode(nomadcompat.SnapshotsView{Snapshots: []*nomadcompat.SnapshotView{snap}})
	}))
	defer agent.Close()
	var err error
	c.api, err = api.NewClient(&api.Config{Address: agent.URL})
	require.NoError(t, err)
	out.Reset()
	_, err = c.awaitReady(t.Context(), &nomadcompat.SnapshotView{})
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(out.String(), "the call failed"))
}

func TestAStreamOfJSONCannotSteerATerminal(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printJSONLine(&out, model.Exchange{Request: json.RawMessage("\"\u009b\""), Error: "\u009b2J\x1b"}))
	require.False(t, strings.ContainsAny(out.String(), "\u009b\x1b"), "%q", out.String())
	require.Equal(t, 1, strings.Count(out.String(), "\n"))
}
