package driver_test

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

type outcome struct {
	code           int
	stdout, stderr string
}

func (r *rig) inside(process driver.Process, stdin, script string) outcome {
	r.Helper()
	var stdout, stderr strings.Builder
	code, err := process.Exec(r.ctx, driver.Command{
		Args: []string{"sh", "-c", script}, Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr,
	})
	require.NoError(r, err)
	return outcome{code, stdout.String(), stderr.String()}
}

// session is a command that is going on.
type session struct {
	*rig
	stdin  io.Writer
	stdout *bufio.Reader
	done   chan struct{}
	code   int
	err    error
}

func (r *rig) begin(ctx context.Context, process driver.Process, command driver.Command) *session {
	stdin, typed := io.Pipe()
	shown, stdout := io.Pipe()
	s := &session{rig: r, stdin: typed, stdout: bufio.NewReader(shown), done: make(chan struct{})}
	command.Stdin, command.Stdout = stdin, stdout
	go func() {
		s.code, s.err = process.Exec(ctx, command)
		stdout.CloseWithError(s.err)
		stdin.Close()
		close(s.done)
	}()
	return s
}

func (s *session) expect(text string) {
	s.Helper()
	for seen := ""; !strings.Contains(seen, text); {
		line, err := s.stdout.ReadString('\n')
		seen += line
		require.NoError(s, err, "waiting for %q after %q", text, seen)
	}
}

func (s *session) end() (int, error) {
	_, _ = io.Copy(io.Discard, s.stdout)
	<-s.done
	return s.code, s.err
}

// One task serves all checks, since an engine takes seconds to start.
func TestCommandsRunInsideATask(t *testing.T) {
	underEveryDriver(t, func(r *rig) {
		const situation = `for n in mnt net pid ipc uts; do readlink /proc/self/ns/$n; done; id -u; id -G; pwd; echo "$GREETING"; ` +
			`cat /proc/self/cgroup; grep -E '^(Cap|NoNewPrivs)' /proc/self/status; `
		r.task.User, r.task.Env = "1234:5678", map[string]string{"GREETING": "hello there"}
		r.task.Config.WorkDir, r.task.Config.CapAdd = "local", []string{"net_admin"}
		original := r.startPaused(situation + "echo paused; until read -r _ < gate; do :; done") // An orphan's end interrupts the read.
		process := r.recovered()
		require.Equal(r, outcome{stdout: r.log(false)}, r.inside(process, "", situation+"echo paused"))

		plenty := strings.Repeat("0123456789abcde\n", 1<<16)
		require.True(r, outcome{7, plenty, "oops\n"} == r.inside(process, plenty, "cat; echo oops >&2; exit 7"))
		require.Equal(r, 128+int(unix.SIGTERM), r.inside(original, "", "kill $$").code)
		code, err := process.Exec(r.ctx, driver.Command{Args: []string{"cat"}})
		require.NoError(r, err)
		require.Zero(r, code)
		_, err = process.Exec(r.ctx, driver.Command{Args: []string{"no-such-command"}})
		require.ErrorContains(r, err, "no-such-command")

		r.checkTerminal(process)
		r.checkCancelling(process)

		left := r.begin(r.ctx, process, driver.Command{Args: []string{"sh", "-c", "echo up; exec sleep 1002"}})
		left.expect("up")
		r.resume()
		require.True(r, r.wait(process).Success())
		require.Empty(r, r.running("sleep 1002"))
		code, err = left.end()
		require.True(r, code != 0 || err != nil)
		_, err = process.Exec(r.ctx, driver.Command{Args: []string{"true"}})
		require.ErrorIs(r, err, driver.ErrEnded)
		r.wait(original)
		require.NoError(r, process.Destroy(r.ctx))
		r.requireNothingLeft()
	})
}

func (r *rig) checkTerminal(process driver.Process) {
	sizes := make(chan model.TerminalSize, 1)
	sizes <- model.TerminalSize{Rows: 31, Columns: 97}
	s := r.begin(r.ctx, process, driver.Command{Terminal: true, Resize: sizes, Args: []string{"sh", "-c",
		`size() { until [ "$(stty size)" = "$1" ]; do sleep 0.05; done; echo "$TERM $1" >&2; }; size "31 97"; size "40 120"; ` +
			`read -r word < /dev/tty; echo "got $word"; exit 3`}})
	s.expect("xterm 31 97\r\n")
	sizes <- model.TerminalSize{Rows: 40, Columns: 120}
	s.expect("xterm 40 120\r\n")
	_, err := io.WriteString(s.stdin, "this\r")
	require.NoError(r, err)
	s.expect("got this\r\n")
	code, err := s.end()
	require.NoError(r, err)
	require.Equal(r, 3, code)
}

func (r *rig) checkCancelling(process driver.Process) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	// One sleeper is an orphan, and one has a session of its own.
	s := r.begin(ctx, process, driver.Command{Args: []string{"sh", "-c", `(sleep 1001 &); setsid sleep 1001 & echo up; sleep 1001; :`}})
	s.expect("up")
	require.Eventually(r, func() bool { return len(r.running("sleep 1001")) == 3 }, patience, patience/10000)
	cancel()
	_, err := s.end()
	require.ErrorIs(r, err, context.Canceled)
	require.Empty(r, r.running("sleep 1001"))
	require.Empty(r, r.running("berth-launch"))
	require.Equal(r, "alive\n", r.inside(process, "", "echo alive").stdout)
}
