//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/trace"
)

// fillTrace brings the steady node's trace of CSI calls to its bound, which the churn would take
// over an hour to do. Whatever the node's memory gains after this is a leak. It copies the calls
// made so far to further volumes, until the first of those is pushed out.
func (s *soak) fillTrace() {
	about := func(id string) model.Traced {
		return model.Traced{Volume: model.VolumeKey{Namespace: "default", ID: id}}
	}
	s.steadyNode.Stop()
	path := filepath.Join(s.steadyNode.DataDir, "client", "trace.jsonl")
	text, err := os.ReadFile(path)
	require.NoError(s.T, err)
	var calls []model.Exchange
	for line := range bytes.Lines(text) {
		var entry struct{ Call model.Exchange }
		require.NoError(s.T, json.Unmarshal(line, &entry))
		calls = append(calls, entry.Call)
	}
	require.NotEmpty(s.T, calls)
	log := trace.Open(model.HostPath(path), slog.Default())
	for i := 0; i == 0 || len(log.Calls(about("filler-0"))) > 0; i++ {
		for _, call := range calls {
			log.Add(call, []model.Traced{about(fmt.Sprint("filler-", i))})
		}
	}
	log.Close()
	s.steadyNode.Start()
	s.recover()
}
