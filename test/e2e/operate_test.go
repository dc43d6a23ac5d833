package e2e

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
)

// following is a client whose output is read as it comes.
type following struct {
	t   *testing.T
	cmd *exec.Cmd
	out *bufio.Reader
}

func clientOf(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(rig.Context(t), program, args...)
	cmd.Env = append(os.Environ(), "NOMAD_ADDR="+rig.Address, "CHECKPOINT_DISABLE=1")
	return cmd
}

func followClient(t *testing.T, program string, args ...string) following {
	cmd := clientOf(t, program, args...)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return following{t: t, cmd: cmd, out: bufio.NewReader(out)}
}

func (f following) expect(text string) {
	f.t.Helper()
	for seen := ""; !strings.Contains(seen, text); {
		line, err := f.out.ReadString('\n')
		seen += line
		require.NoError(f.t, err, "waiting for %q after %q", text, seen)
	}
}

func (f following) rest() string {
	f.t.Helper()
	rest, err := io.ReadAll(f.out)
	require.NoError(f.t, err)
	require.NoError(f.t, f.cmd.Wait())
	return string(rest)
}

func sleeping() bool {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(lines, func(path string) bool {
		line, _ := os.ReadFile(path)
		return string(line) == "sleep\x001001\x00"
	})
}

func TestACommandRunsInATaskAndDiesWithItsClientOrAgent(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	alloc := a.Run(rig.Job{ID: "web", InTask: "resources {\nmemory = 32\nmemory_max = 128\n}"})
	require.Equal(t, rig.Result{Code: 7, Output: "typed 32 128 []\n"}, a.Command("typed ", "alloc", "exec", alloc.ID[:8],
		"sh", "-c", `cat; echo "$NOMAD_MEMORY_LIMIT $NOMAD_MEMORY_MAX_LIMIT [$0]"; exit 7`, ""))
	require.Empty(t, a.Pipe("unread", "alloc", "exec", "-i=false", "-job", "web", "cat"))
	require.Contains(t, a.Refused("", "alloc", "exec", alloc.ID, "no-such-command"), "no-such-command is not in the task's file system")
	require.Regexp(t, `(?s)at most 128 MiB.*Resource Usage.*main +\d+ MHz`, a.Berth("alloc", "status", "-stats", alloc.ID))
	require.Regexp(t, `(?s)Uptime.*cpu0 .*Mount Point`, a.Berth("node", "status", "-stats", "-self"))
	checkTerminal(t, rig.Binary("berth"), alloc)

	for _, killAgent := range []bool{false, true} {
		client := followClient(t, rig.Binary("berth"), "alloc", "exec", alloc.ID, "sh", "-c", "sleep 1001; :")
		rig.Eventually(t, "the command runs", sleeping)
		if killAgent {
			a.Kill()
		} else {
			require.NoError(t, client.cmd.Process.Kill())
		}
		require.Error(t, client.cmd.Wait())
		rig.Eventually(t, "the command is killed", func() bool { return !sleeping() })
	}
	a.Start()
	rig.Eventually(t, "the next agent enters the task", func() bool {
		return a.Command("", "alloc", "exec", alloc.ID, "printenv", "NOMAD_ALLOC_ID").Output == alloc.ID+"\n"
	})
	a.Berth("job", "stop", "web")
	a.Settled("web")
	require.Contains(t, a.Refused("", "alloc", "exec", alloc.ID, "true"), `task "main" is not running`)
}

func checkTerminal(t *testing.T, program string, alloc rig.Alloc) {
	cmd := clientOf(t, program, "alloc", "exec", alloc.ID, "sh", "-c",
		`trap "exit 4" INT; stty size; until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; echo resized; while :; do sleep 0.05; done`)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97})
	require.NoError(t, err)
	defer terminal.Close()
	client := following{t: t, cmd: cmd, out: bufio.NewReader(terminal)}
	client.expect("\n")
	raw, err := term.GetState(int(terminal.Fd()))
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120}))
	client.expect("resized")
	_, err = terminal.WriteString("\x03")
	require.NoError(t, err)
	require.EqualError(t, cmd.Wait(), "exit status 4")
	restored, err := term.GetState(int(terminal.Fd()))
	require.NoError(t, err)
	require.NotEqual(t, raw, restored)
}

func TestATasksFilesAreReadButNotItsLinksOutOrItsSecrets(t *testing.T) {
	if !enter(t) {
		return
	}
	a, outside := rig.Start(t), rig.File(t, "outside", "the host's\n")
	alloc := a.Run(rig.Job{ID: "web", Driver: model.RawExec, Script: `seq 20 > local/lines; echo hush > secrets/key; mkfifo local/fifo; ` +
		`ln -s lines local/near; ln -s ` + outside + ` local/out; ln -s ../secrets/key local/key; echo ready; exec sleep infinity`})
	a.Printed(alloc, "ready")
	require.Equal(t, "the host's\nhush\n", a.Berth("alloc", "exec", alloc.ID, "cat", "local/out", "local/key"))
	require.Equal(t, "19\n20\n", a.Berth("alloc", "fs", "-tail", "-n", "2", alloc.ID, "main/local/near"))
	require.Equal(t, "0\n", a.Berth("alloc", "fs", "-c", "2", "-job", "web", "main/local/lines"))
	require.Regexp(t, `(?s) alloc/\n.* main/\n`, a.Berth("alloc", "fs", alloc.ID))
	require.Regexp(t, `prw\S+ +0B .* fifo\n`, a.Berth("alloc", "fs", "-stat", alloc.ID, "main/local/fifo"))
	for path, why := range map[string]string{
		"main/local/out": "leads out", "main/local/key": "secrets", "main/secrets/key": "secrets", "main/secrets": "secrets",
		"../../journal.db": "leads out", "main/local/fifo": "not a regular file", "main/none": "no such file",
	} {
		require.Contains(t, a.Refused("", "alloc", "fs", alloc.ID, path), why)
	}

	client := followClient(t, rig.Binary("berth"), "alloc", "fs", "-f", "-n", "1", alloc.ID, "main/local/lines")
	client.expect("20\n")
	a.Berth("alloc", "exec", alloc.ID, "sh", "-c", "echo more >> local/lines; rm local/lines")
	require.Equal(t, "more\n", client.rest())
	checkPagesAreKeptOut(t, alloc)
}

func checkPagesAreKeptOut(t *testing.T, alloc rig.Alloc) {
	const rebound = "page.test:4646"
	for _, page := range []struct {
		host   string
		header http.Header
		served bool
		// logs says that those alone are served.
		logs bool
	}{
		{served: true},
		{header: http.Header{"Sec-Fetch-Site": {"same-origin"}}, logs: true},
		{host: rebound, header: http.Header{"Sec-Fetch-Site": {"same-origin"}}},
		{header: http.Header{"Sec-Fetch-Site": {"same-site"}}},
		{header: http.Header{"Origin": {"http://page.test"}}},
		{header: http.Header{"Sec-Fetch-Site": {"cross-site"}}},
		{host: rebound, header: http.Header{"Origin": {"http://" + rebound}}},
		{host: rebound},
	} {
		read, enter := http.StatusForbidden, http.StatusForbidden
		if page.served {
			read, enter = http.StatusOK, http.StatusSwitchingProtocols
		}
		for _, verb := range []string{"ls", "stat", "cat", "readat", "stream", "logs"} {
			path := "alloc/logs/main.stdout.0"
			if verb == "ls" {
				path = "alloc"
			}
			if verb == "logs" && page.logs {
				read = http.StatusOK
			}
			request, err := http.NewRequestWithContext(rig.Context(t), http.MethodGet,
				rig.Address+"/v1/client/fs/"+verb+"/"+alloc.ID+"?task=main&type=stdout&path="+path, nil)
			require.NoError(t, err)
			maps.Copy(request.Header, page.header)
			request.Host = page.host
			reply, err := http.DefaultClient.Do(request)
			require.NoError(t, err)
			require.NoError(t, reply.Body.Close())
			require.Equal(t, read, reply.StatusCode, "%s %v", verb, page)
		}
		conn, reply, err := websocket.Dial(rig.Context(t), //nolint:bodyclose // Dial does that.
			rig.Address+"/v1/client/allocation/"+alloc.ID+"/exec?task=main&command=%5B%22true%22%5D",
			&websocket.DialOptions{Host: page.host, HTTPHeader: page.header})
		require.NotNil(t, reply, "%v", err)
		require.Equal(t, enter, reply.StatusCode, "%v", page)
		if err == nil {
			_ = conn.CloseNow()
		}
	}
}

func checkLogsAreFollowed(t *testing.T, a *rig.Agent, program string) {
	alloc := a.Run(rig.Job{ID: "chatty", Type: "batch", InTask: "logs {\nmax_files = 5\nmax_file_size = 1\n}",
		Script: `mkfifo local/gate; echo ready; read -r _ < local/gate; yes 123456789 | head -n 250000`})
	client := followClient(t, program, "alloc", "logs", "-f", "-stdout", alloc.ID)
	client.expect("ready\n")
	a.Command("", "alloc", "exec", alloc.ID, "sh", "-c", "echo > local/gate") // The task's end may cut it short.
	require.True(t, client.rest() == strings.Repeat("123456789\n", 250000), "the log differs")
	require.Contains(t, a.Berth("alloc", "fs", alloc.ID, "alloc/logs"), "main.stdout.2")
}

func TestALogIsFollowedAcrossRotationsUntilItsTaskEnds(t *testing.T) {
	if enter(t) {
		checkLogsAreFollowed(t, rig.Start(t), rig.Binary("berth"))
	}
}

func TestAFollowerReachesIntoATaskOnAnotherMachine(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Nodes: 1})
	c.Submit(rig.Job{ID: "web"})
	alloc, leader := c.Running("web"), c.Leader()
	follower := c.Servers[slices.IndexFunc(c.Servers, func(m *rig.Machine) bool { return m != leader })]
	plenty := strings.Repeat("0123456789abcde\n", 1<<17)
	result := follower.Command(plenty, "alloc", "exec", alloc.ID, "sh", "-c", "tee local/copy; exit 7")
	require.True(t, result == rig.Result{Code: 7, Output: plenty}, "%d: %.200s", result.Code, result.Output)
	require.True(t, follower.Berth("alloc", "fs", alloc.ID, "main/local/copy") == plenty, "the file differs")
	require.Contains(t, follower.Refused("", "alloc", "fs", alloc.ID, "main/secrets"), "never shown")
	require.Contains(t, follower.Berth("node", "status", "-stats", "n1"), "cpu0")

	client := followClient(t, rig.Binary("berth"), "alloc", "exec", "-address", follower.API.Address(), alloc.ID, "sleep", "1001")
	rig.Eventually(t, "the command runs", sleeping)
	require.NoError(t, client.cmd.Process.Kill())
	require.Error(t, client.cmd.Wait())
	rig.Eventually(t, "the command is killed", func() bool { return !sleeping() })
}
