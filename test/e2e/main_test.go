// Package e2e tests the real binary with real mounts. Each test has a sandbox and an agent of its own.
package e2e

import (
	"os"
	"testing"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// enter is [sandbox.Enter] for a test that may run beside others.
func enter(t *testing.T, tools ...string) bool {
	t.Helper()
	sandbox.Parallel(t)
	return sandbox.Enter(t, tools...)
}
