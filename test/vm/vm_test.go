package vm_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/cgroups"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/vm"
)

const (
	markVar  = "BERTH_TEST_MARK"
	otherVar = "OTHER_TEST_MARK"
)

func TestVMGuest(t *testing.T) {
	if !vm.Inside() {
		mark := filepath.Join(t.TempDir(), "it's a mark")
		require.NoError(t, os.WriteFile(mark, []byte("host"), 0o644))
		t.Setenv(markVar, mark)
		t.Setenv(otherVar, mark)
		vm.Enter(t)
		requireContent(t, mark, "host")
		return
	}

	t.Run("has the host's files and BERTH variables", func(t *testing.T) {
		mark := os.Getenv(markVar)
		requireContent(t, mark, "host")
		require.NoError(t, os.WriteFile(mark, []byte("guest"), 0o644))
		requireContent(t, mark, "guest")
		require.Empty(t, os.Getenv(otherVar))
	})
	t.Run("has cgroup v2", func(t *testing.T) { require.True(t, cgroups.IsCgroup2UnifiedMode()) })
	t.Run("serves NFS", servesNFS)
	t.Run("automounts", automounts)
}

func servesNFS(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	server := vm.StartNFS(t)
	export := server.Export("no_root_squash")
	mount := func(version string) (string, error) {
		dir := sandbox.Dir(t)
		return dir, exec.Command("mount.nfs", export.Source, dir, "-o", "retry=0,nolock,vers="+version).Run()
	}
	for _, version := range []string{"3", "4.2"} {
		dir, err := mount(version)
		require.NoError(t, err, version)
		require.NoError(t, os.WriteFile(filepath.Join(dir, version), []byte("written"), 0o644))
		requireContent(t, filepath.Join(export.Dir, version), "written")
		require.NoError(t, unix.Unmount(dir, 0))
	}

	answers := func() bool {
		return exec.Command("timeout", "-sKILL", "2", "rpcinfo", "-a", vm.NFSHost+".8.1", "-T", "tcp", "100003", "4").Run() == nil
	}
	require.True(t, answers())
	server.Block()
	require.False(t, answers())
	server.Unblock()
	require.True(t, answers())
	server.Stop()
	require.False(t, answers())
	server.Start()
	require.True(t, answers())
}

func automounts(t *testing.T) {
	if !sandbox.Enter(t, "automount") {
		return
	}
	source, top, maps := sandbox.Dir(t), sandbox.Dir(t), sandbox.Dir(t)
	require.NoError(t, os.WriteFile(source+"/file", []byte("mounted"), 0o644))
	require.NoError(t, os.WriteFile(maps+"/master", []byte(top+" file:"+maps+"/keys\n"), 0o644))
	require.NoError(t, os.WriteFile(maps+"/keys", []byte("repo -fstype=bind :"+source+"\n"), 0o644))
	// autofs never triggers for the daemon's own process group.
	require.NoError(t, exec.Command("setsid", "-w", "automount", maps+"/master").Run())
	requireContent(t, top+"/repo/file", "mounted")
}

func TestVMPassesOnAFailure(t *testing.T) {
	vm.Need(t)
	var out strings.Builder
	status, err := vm.Command{Args: []string{"sh", "-c", "pwd; echo refused >&2; exit 3"}, Dir: "/usr", Output: &out}.Run(t.Context())
	require.NoError(t, err)
	require.Equal(t, 3, status)
	require.Equal(t, "/usr\nrefused\n", out.String())
}

func requireContent(t *testing.T, path, want string) {
	t.Helper()
	have, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(have))
}
