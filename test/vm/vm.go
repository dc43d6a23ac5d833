// Package vm runs tests under Debian's kernel in an emulated machine, for what the
// host's kernel may lack: NFS, autofs, cgroup v2 and privileged containers.
//
// The guest sees the host's files, and its changes to them end with it. It has only a
// loopback interface, and TMPDIR is a tmpfs. install.sh prepares the host.
//
// Each call of [Enter] or [Test] is a boot, so make it once, in a test whose subtests
// are the suite. That test's name starts with TestVM, so that -run and -skip can
// select the whole lane.
package vm

import (
	"bytes"
	"context"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/sandbox"
)

const lanePrefix = "TestVM"

// Inside reports whether this process runs in a guest.
func Inside() bool { return os.Getenv(guestVar) != "" }

// Enter reports whether the caller is in the guest. Outside, it boots one, runs the
// same top-level test there, passes on the result and returns false:
//
//	func TestVMBackups(t *testing.T) {
//		if !vm.Enter(t) {
//			return
//		}
//		t.Run("restore", func(t *testing.T) {
//			if !sandbox.Enter(t) {
//				return
//			}
//			server := vm.StartNFS(t)
//
// TestMain runs again in the guest, with the BERTH_ variables that it set outside.
func Enter(t *testing.T) bool {
	t.Helper()
	if Inside() {
		return true
	}
	Need(t)
	require.NotContains(t, t.Name(), "/", "a guest is entered by a top-level test")
	binary, err := os.Executable()
	require.NoError(t, err)
	dir, err := os.Getwd()
	require.NoError(t, err)

	pattern := "^" + t.Name() + "$"
	if top, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok && !strings.Contains(top, "|") {
		pattern += "/" + subtests
	}
	out := run(t, dir, binary, "-test.run="+pattern, "-test.skip="+flag.Lookup("test.skip").Value.String())
	if strings.Contains(out, "--- SKIP: "+t.Name()+" ") {
		t.Skip("skipped in the guest")
	}
	return false
}

// Test builds the tests of another package, named by its import path, and runs them
// in a guest with flags such as -test.run=TestMounts.
func Test(t *testing.T, pkg string, flags ...string) {
	t.Helper()
	Need(t)
	binary := filepath.Join(t.TempDir(), filepath.Base(pkg)+".test")
	goTool(t, "test", "-c", "-o", binary, pkg)
	run(t, goTool(t, "list", "-f", "{{.Dir}}", pkg), binary, flags...)
}

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &complaints)
	return strings.TrimSpace(string(out))
}

// Need skips the test unless a guest can be booted.
func Need(t *testing.T) {
	t.Helper()
	require.True(t, strings.HasPrefix(t.Name(), lanePrefix), "the name of a test that boots a guest starts with %s", lanePrefix)
	if testing.Short() {
		t.Skip("-short leaves out tests that boot a virtual machine")
	}
	if what := lacking(); what != "" {
		sandbox.Lacks(t, what)
	}
}

// run requires a test binary to pass in a guest, and returns what it printed.
func run(t *testing.T, dir, binary string, flags ...string) string {
	t.Helper()
	ctx, args := t.Context(), append([]string{binary, "-test.v"}, flags...)
	if deadline, ok := t.Deadline(); ok {
		// The guest's test times out first, with its stacks; then the guest, with its log.
		left := time.Until(deadline)
		args = append(args, "-test.timeout="+(left*8/10).String())
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, left*19/20)
		defer cancel()
	}
	var out strings.Builder
	status, err := Command{Args: args, Dir: dir, Output: io.MultiWriter(&out, t.Output())}.Run(ctx)
	require.NoError(t, err)
	if status != 0 {
		t.Fatalf("in the guest: exit status %d", status)
	}
	if !strings.Contains(out.String(), "=== RUN ") {
		t.Fatal("no test ran in the guest")
	}
	return out.String()
}
