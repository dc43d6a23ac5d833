package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestTheNomadCLILooksIntoATask(t *testing.T) {
	if !enter(t, "nomad") {
		return
	}
	a := rig.Start(t)
	alloc := a.Run(rig.Job{ID: "web", InTask: "resources {\nmemory = 32\nmemory_max = 128\n}"})
	nomad := func(code int, input string, args ...string) string {
		t.Helper()
		cmd := clientOf(t, "nomad", args...)
		cmd.Stdin = strings.NewReader(input)
		out, _ := cmd.CombinedOutput()
		require.Equal(t, code, cmd.ProcessState.ExitCode(), "nomad %q:\n%s", args, out)
		return string(out)
	}
	require.Equal(t, "a\nb\nc\n", nomad(7, "a\nb\nc\n", "alloc", "exec", "-job", "web", "sh", "-c", "tee local/lines; exit 7"))
	require.Contains(t, nomad(1, "", "alloc", "exec", alloc.ID, "no-such-command"), "not in the task's file system")
	checkTerminal(t, "nomad", alloc)

	require.Contains(t, nomad(0, "", "alloc", "fs", alloc.ID), "main/")
	require.Contains(t, nomad(0, "", "alloc", "fs", "-stat", alloc.ID, "main/local/lines"), "text/plain")
	require.Equal(t, "a\nb\nc\n", nomad(0, "", "alloc", "fs", alloc.ID, "main/local/lines"))
	require.Equal(t, "c\n", nomad(0, "", "alloc", "fs", "-tail", "-n", "1", alloc.ID, "main/local/lines"))
	require.Contains(t, nomad(1, "", "alloc", "fs", alloc.ID, "main/secrets"), "never shown")
	client := followClient(t, "nomad", "alloc", "fs", "-f", alloc.ID, "main/local/lines")
	client.expect("c\n")
	nomad(0, "", "alloc", "exec", alloc.ID, "sh", "-c", "echo more >> local/lines")
	client.expect("more\n")
	require.NoError(t, client.cmd.Process.Kill())
	require.Error(t, client.cmd.Wait())

	for want, args := range map[string][]string{
		`(?s)Uptime.*Host Resource Utilization.*iB/.*iB/`: {"node", "status", alloc.NodeID},
		`(?s)CPU Stats.*Memory Stats.*Disk Stats`:         {"node", "status", "-stats", "-self"},
		`(?s)/32 MiB.*Max: 128 MiB`:                       {"alloc", "status", alloc.ID},
		`(?s)Memory Stats.*CPU Stats`:                     {"alloc", "status", "-stats", alloc.ID},
	} {
		out := nomad(0, "", args...)
		require.Regexp(t, want, out)
		require.NotRegexp(t, `(?i)error|couldn't`, out)
	}
	checkLogsAreFollowed(t, a, "nomad")
}
