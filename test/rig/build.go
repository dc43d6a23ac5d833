// Package rig drives the real berth binary for end-to-end tests and benchmarks. Its
// agents must run inside a sandbox.
package rig

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// binVar names the directory of the binaries, so that each sandbox need not build them again.
const binVar = "BERTH_TEST_BIN"

// Main builds the binaries and runs the tests. It is the whole of a TestMain.
func Main(m *testing.M) int {
	flag.Parse()
	if os.Getenv(binVar) != "" || testing.Short() {
		return m.Run()
	}
	dir, err := build()
	defer os.RemoveAll(dir)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func build() (dir string, err error) {
	if dir, err = os.MkdirTemp("", "berth-bin-"); err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return dir, err
	}
	const module = "github.com/berth-project/berth"
	cmd := exec.Command("go", "build", "-o", dir, module+"/cmd/berth", module+"/test/strict/cmd/strict", module+"/test/rig/cmd/scribe")
	if out, err := cmd.CombinedOutput(); err != nil {
		return dir, fmt.Errorf("build the binaries: %w\n%s", err, out)
	}
	return dir, os.Setenv(binVar, dir)
}

// Binary is the path of "berth", "strict" or "scribe".
func Binary(name string) string { return filepath.Join(os.Getenv(binVar), name) }
