package sandbox

import (
	"bufio"
	"io"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Share makes the directory a shared mount, so that the test sees what is mounted beneath it in other namespaces.
func Share(t *testing.T, dir string) {
	t.Helper()
	require.NoError(t, unix.Mount(dir, dir, "", unix.MS_BIND, ""))
	require.NoError(t, unix.Mount("", dir, "", unix.MS_SHARED, ""))
}

// Serve starts the command, and returns once its first line has the greeting. The function that it
// returns ends the process with SIGKILL, and gives the rest of its output. That may be repeated.
func Serve(t *testing.T, cmd *exec.Cmd, greeting string) (kill func() string) {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewReader(stdout)
	first, _ := lines.ReadString('\n')
	require.Contains(t, first, greeting)
	logged := make(chan []byte, 1)
	go func() {
		rest, _ := io.ReadAll(lines)
		logged <- rest
	}()
	return sync.OnceValue(func() string {
		require.NoError(t, cmd.Process.Kill())
		log := <-logged
		require.Error(t, cmd.Wait())
		return string(log)
	})
}
