// Package sandbox runs a test in a cgroup and in mount, network and PID namespaces
// of its own, so that whatever it mounts or starts ends with it.
package sandbox

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// insideVar names the test for which this process was started.
	insideVar = "BERTH_TEST_SANDBOX"
	// showVar passes on what a test prints even when it passes.
	showVar = "BERTH_TEST_SHOW"
	// strictVar makes a test fail where it would skip for lack of something.
	strictVar = "BERTH_TEST_NO_SKIP"
	// excusedVar lists the tools that a test may lack all the same.
	excusedVar = "BERTH_TEST_MAY_LACK"
)

// Enter reports whether the caller is inside the sandbox. Outside, it runs the same
// test again in a new sandbox, passes on the result and returns false:
//
//	if !sandbox.Enter(t, "mkfs.ext4") {
//		return
//	}
//
// The test needs root and the named tools. It is left out by -short.
func Enter(t *testing.T, tools ...string) bool {
	t.Helper()
	if os.Getenv(insideVar) == t.Name() {
		furnish(t)
		return true
	}
	if testing.Short() {
		t.Skip("-short leaves out tests that mount or start daemons")
	}
	if os.Geteuid() != 0 {
		Lacks(t, "root")
	}
	Need(t, tools...)
	rerun(t)
	return false
}

// Parallel lets the test's sandbox run beside others. Inside, where there is only the
// one test, it does nothing, so that the test may set its environment.
func Parallel(t *testing.T) {
	if os.Getenv(insideVar) == "" {
		t.Parallel()
	}
}

// Need skips the test unless all the tools are installed.
func Need(t *testing.T, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			Lacks(t, tool)
		}
	}
}

// Lacks skips the test and names what it lacks. With BERTH_TEST_NO_SKIP set, it fails instead.
func Lacks(t *testing.T, what string) {
	t.Helper()
	if os.Getenv(strictVar) != "" && !slices.Contains(strings.Fields(os.Getenv(excusedVar)), what) {
		t.Fatalf("this test needs %s, and %s is set", what, strictVar)
	}
	t.Skipf("this test needs %s", what)
}

// Dir returns a new directory that anyone may enter. Unlike [testing.T.TempDir], it
// is removed only after the sandbox and its mounts are gone.
func Dir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // TempDir would delete through mounts.
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

func rerun(t *testing.T) {
	t.Helper()
	tmp := Dir(t)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(tmp)) })

	// The shell is the namespace's first process, and reaps the orphans. It starts
	// the test once its input ends.
	args := []string{"-c", `read -r _; "$@" </dev/null; exit $?`, "sandbox", os.Args[0], "-test.v", "-test.run=" + pattern(t.Name())}
	if deadline, ok := t.Deadline(); ok {
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	cmd := exec.CommandContext(t.Context(), "/bin/sh", args...)
	cmd.Env = append(os.Environ(), insideVar+"="+t.Name(), "TMPDIR="+tmp)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS, // which also makes every mount private
	}
	out, err := runConfined(t, cmd)
	switch {
	case cmd.ProcessState == nil:
		Lacks(t, "the right to create namespaces ("+err.Error()+")")
	case err == nil && bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("%s", out)
	case err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("in the sandbox: %v\n%s", err, out)
	case os.Getenv(showVar) != "":
		t.Logf("%s", out)
	}
}

// runConfined holds the command's input open until it is in its cgroup, and returns its output.
func runConfined(t *testing.T, cmd *exec.Cmd) ([]byte, error) {
	t.Helper()
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	gate, err := cmd.StdinPipe()
	require.NoError(t, err)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	confine(t, cmd.Process.Pid)
	require.NoError(t, gate.Close())
	err = cmd.Wait()
	return out.Bytes(), err
}

// pattern matches exactly one test or subtest.
func pattern(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	return strings.Join(parts, "/")
}
