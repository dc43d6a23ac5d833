package sandbox

import (
	"crypto/rand"
	"path"
	"testing"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// confine moves a sandbox's first process to a new cgroup, beneath which the drivers
// will make their own. All of them are removed when the test ends, however the sandbox did.
func confine(t *testing.T, pid int) {
	t.Helper()
	place := "berth-test-" + rand.Text()
	unified := cgroups.IsCgroup2UnifiedMode()
	if unified {
		// On v2, tasks become siblings of an agent that lives in such a place.
		place = path.Join("/", place, "sandbox")
	}
	m, err := manager.New(&cgroups.Cgroup{Path: place, Resources: &cgroups.Resources{}})
	if err == nil {
		t.Cleanup(func() {
			require.NoError(t, m.Destroy())
			if unified {
				require.NoError(t, cgroups.RemovePath(path.Dir(m.Path(""))))
			}
		})
		err = m.Apply(pid)
	}
	if err != nil {
		t.Logf("the sandbox has no cgroup of its own: %v", err)
	}
}

// narrowHybridRoot makes the sandbox's cgroup the top of a hybrid machine's v2
// hierarchy, because libcontainer starts there whatever cgroup it runs in.
func narrowHybridRoot(t *testing.T) {
	t.Helper()
	if !cgroups.IsCgroup2HybridMode() {
		return
	}
	const root = "/sys/fs/cgroup/unified"
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	require.NoError(t, err)
	require.NoError(t, unix.Mount(path.Join(root, own[""]), root, "", unix.MS_BIND, ""))
}
