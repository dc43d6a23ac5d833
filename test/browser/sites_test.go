package browser

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

// otherSite is a name that the browser resolves to loopback, as a site can arrange for its own.
const otherSite = "site.test"

func (s scene) otherSites() {
	defer s.load(rig.Address)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, "<p>Another site</p>")
	}))
	defer site.Close()
	// Neither request asks the agent's leave first.
	send := func(name string) {
		s.eval(fmt.Sprintf(`(window.sent = false, Promise.allSettled([
			fetch("%[1]s/v1/var/%[2]s", {method: "POST", mode: "no-cors", body: '{"Items": {"k": "v"}}'}),
			fetch("%[1]s/v1/operator/snapshot?id=%[2]s", {mode: "no-cors"}),
		]).then(() => window.sent = true))`, rig.Address, name))
		s.until("window.sent")
	}
	audited := func(file, name string) int {
		text, _ := os.ReadFile(filepath.Join(s.agent.DataDir, "audit", file))
		return strings.Count(string(text), name)
	}

	s.load(strings.Replace(site.URL, "127.0.0.1", otherSite, 1))
	send("by-a-stranger")
	require.Equal(s.t, 2, audited("refused.jsonl", "by-a-stranger"))
	require.Zero(s.t, audited("accepted.jsonl", "by-a-stranger"))

	s.load("http://" + otherSite + ":4646/v1/jobs")
	s.sees("body", "does not serve browsers under the name")

	s.load(rig.Address + "/v1/jobs")
	s.sees("body", `"db"`)
	send("by-its-own")
	require.Zero(s.t, audited("refused.jsonl", "by-its-own"))
	require.Contains(s.t, s.agent.Berth("var", "purge", "by-its-own"), "by-its-own")
	require.NotContains(s.t, s.agent.Berth("var", "list"), "by-a-stranger")
}
