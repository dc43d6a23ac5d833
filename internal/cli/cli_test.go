package cli

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/store"
)

const jobFile = `variable "words" { default = "hello" }
job "web" {
  group "main" {
    task "work" {
      driver = "exec"
      config {
        command = "/bin/echo"
        args    = [var.words]
      }
    }
  }
}`

type result struct {
	code     int
	out, err string
}

func berth(t *testing.T, stdin, line string) result {
	t.Helper()
	var out, err strings.Builder
	code := Run(t.Context(), strings.Fields("berth "+line), Streams{In: strings.NewReader(stdin), Out: &out, Err: &err})
	return result{code: code, out: out.String(), err: err.String()}
}

// useServer points the commands at a real server that has no node.
func useServer(t *testing.T) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	st, err := store.OpenEmbedded(context.WithoutCancel(t.Context()), store.Embedded{Dir: t.TempDir()}, log)
	require.NoError(t, err)
	t.Cleanup(st.Close)
	s := server.New(st, server.Config{Name: "test", Log: log})
	var loops sync.WaitGroup
	t.Cleanup(loops.Wait)
	loops.Go(func() { s.Run(t.Context()) })
	web := httptest.NewServer(httpapi.New(s, httpapi.Agent{}, log))
	t.Cleanup(web.Close)
	t.Setenv("BERTH_ADDR", web.URL)
}

// useNoAgent points the commands, by way of the fallback variable, at a socket that does not exist.
func useNoAgent(t *testing.T) (address string) {
	t.Helper()
	address = "unix://" + t.TempDir() + "/absent"
	t.Setenv("BERTH_ADDR", "")
	t.Setenv("NOMAD_ADDR", address)
	return address
}

func TestMistakesGetOneLine(t *testing.T) {
	address := useNoAgent(t)
	for line, says := range map[string]string{
		"job status":                  "no agent answers at " + address + "; start one with `berth agent -dev`",
		"volme":                       `did you mean "volume"?`,
		"job rnu":                     `did you mean "run"?`,
		"job run":                     "expected FILE",
		"job run -dettach -":          "-dettach; see `berth job run -help`",
		"job run absent.hcl":          "absent.hcl",
		"agent extra":                 `unexpected argument "extra"`,
		"agent -dev -log-level loud":  "not a log level",
		"alloc logs -n 1 -c 1 a":      "not both",
		"volume delete -secret key v": "KEY=VALUE",
	} {
		got := berth(t, "", line)
		require.Equal(t, exitFailed, got.code, line)
		require.Empty(t, got.out, line)
		require.Contains(t, got.err, says, line)
		require.Equal(t, 1, strings.Count(got.err, "\n"), line)
	}
}

func TestFilesAreCheckedWithoutAnAgent(t *testing.T) {
	useNoAgent(t)
	valid := berth(t, jobFile, "validate -")
	require.Equal(t, exitOK, valid.code, valid.err)
	require.Contains(t, valid.out, "not checked against volumes")

	refused := berth(t, strings.Replace(jobFile, `"exec"`, `"qemu"`, 1), "job run -")
	require.Equal(t, exitFailed, refused.code)
	require.Contains(t, refused.err, "<stdin>:5:7: ")

	require.Contains(t, berth(t, jobFile, "run --output -var words=a,b -").out, `"a,b"`)
}

func TestBlockedJobStaysQueuedUntilStopped(t *testing.T) {
	useServer(t)
	run := berth(t, jobFile, "job run -")
	require.Equal(t, exitWaiting, run.code, run.err)
	require.Contains(t, run.out, `Waiting: group "main" has no place`)
	require.Contains(t, run.err, "stays queued")

	require.Contains(t, berth(t, "", "status we").out, "has no place")
	require.Contains(t, berth(t, "", "job status -json").out, `"Code": "no-node"`)
	require.Equal(t, jobFile, berth(t, "", "job inspect -hcl we").out)
	require.Contains(t, berth(t, jobFile, "job run -check-index 0 -").err, "Enforcing job modify index")

	byPrefix := berth(t, "", "job stop -purge we")
	require.Equal(t, exitFailed, byPrefix.code)
	require.Contains(t, byPrefix.err, `takes a whole ID, such as "web"`)
	require.Equal(t, exitOK, berth(t, "", "job stop -purge web").code)
	require.Equal(t, "No jobs\n", berth(t, "", "job status").out)
}

func TestPrefixMustBeUniqueOrExact(t *testing.T) {
	useServer(t)
	for _, id := range []string{`"web"`, `"web-old"`} {
		require.Equal(t, exitOK, berth(t, strings.Replace(jobFile, `"web"`, id, 1), "run -detach -").code)
	}
	require.Contains(t, berth(t, "", "status w").err, "more than one job: web, web-old")
	require.Contains(t, berth(t, "", "status web").out, "= web\n")
	require.Contains(t, berth(t, "", "status web-").out, "= web-old\n")
}

func TestLastLines(t *testing.T) {
	for _, c := range []struct {
		text string
		n    int
		want string
	}{
		{"a\nb\nc\n", 2, "b\nc\n"}, {"a\nb\nc", 1, "c"}, {"a\n\n\n", 2, "\n\n"}, {"a\n", 5, "a\n"}, {"a\n", 0, ""}, {"", 1, ""},
	} {
		require.Equal(t, c.want, string(lastLines([]byte(c.text), c.n)), "%d lines of %q", c.n, c.text)
	}
}
