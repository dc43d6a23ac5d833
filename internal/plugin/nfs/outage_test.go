package nfs_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/test/vm"
)

// bound is the plugin's timeout, with room for an emulated machine under load.
const bound = 4 * timeout

func survivesAnOutage(t *testing.T, server *vm.NFS, vers string, begin, end func()) {
	r := newRig(t, server.Export("no_root_squash"), vers)
	v, spare := r.create("data", nil), r.create("spare", nil)
	require.NoError(t, v.publish("target", false))
	write(t, r.path("target/file"), "old")
	require.NoError(t, r.probe())
	writeLate := prepareCachedWrite(t, r.path("target/file"), "new")

	begin()
	writeLate()
	began := time.Now()
	var calls sync.WaitGroup
	fails := func(code codes.Code, call func() error) {
		calls.Go(func() {
			err := call()
			assert.Equal(t, code, status.Code(err), "%v", err)
			assert.ErrorContains(t, err, vm.NFSHost+" cannot be reached")
		})
	}
	fails(codes.FailedPrecondition, r.probe)
	fails(codes.Unavailable, func() error { _, err := r.tryCreate("new", nil); return err })
	fails(codes.Unavailable, func() error { return v.publish("second", false) })
	fails(codes.Unavailable, v.validate)
	fails(codes.Unavailable, func() error { _, err := v.stats("target"); return err })
	fails(codes.Unavailable, spare.delete)
	calls.Wait()
	require.Less(t, time.Since(began), bound)

	// A plugin that starts during the outage unmounts too.
	r.restart()
	began = time.Now()
	require.NoError(t, v.unpublish("target"))
	require.Less(t, time.Since(began), bound)
	require.Nil(t, r.mountAt("target"))
	require.NoDirExists(t, r.path("target"))
	requireContent(t, r.onServer(v.id, "file"), "old")

	end()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.NoError(t, r.probe())
		require.NoError(t, v.publish("target", false))
		content, err := os.ReadFile(r.onServer(v.id, "file"))
		require.NoError(t, err)
		require.Equal(t, "new", string(content))
	}, patience, 100*time.Millisecond)
	require.Contains(t, r.kill(), "unmounting without a flush")
}

// prepareCachedWrite returns a write that stays in the client's cache and leaves no
// file open. It goes through a mapping, since closing a file waits for the server.
func prepareCachedWrite(t *testing.T, path, content string) func() {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, len(content), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	require.NoError(t, err)
	return func() {
		copy(page, content)
		require.NoError(t, unix.Munmap(page))
	}
}

// With its mount daemon stopped, a server answers a ping and then leaves the kernel waiting.
func givesUpOnAStalledMount(t *testing.T, server *vm.NFS, vers string) {
	r := newRig(t, server.Export("no_root_squash"), vers)
	v := r.create("data", nil)
	out, err := exec.Command("pidof", "rpc.mountd").Output()
	require.NoError(t, err)
	mountd, err := strconv.Atoi(strings.TrimSpace(string(out)))
	require.NoError(t, err)

	require.NoError(t, unix.Kill(mountd, unix.SIGSTOP))
	began := time.Now()
	requireRefusal(t, v.publish("target", false), codes.DeadlineExceeded, "not finished in time")
	require.Less(t, time.Since(began), bound)
	require.NoError(t, v.unpublish("target"))
	requireRefusal(t, v.delete(), codes.DeadlineExceeded, "not finished in time")
	requireRefusal(t, v.delete(), codes.Aborted, "under way")

	// Neither abandoned call takes effect when its mount succeeds at last.
	require.NoError(t, unix.Kill(mountd, unix.SIGCONT))
	require.Eventually(t, func() bool { return status.Code(v.validate()) != codes.Aborted }, patience, 50*time.Millisecond)
	require.NoDirExists(t, r.path("target"))
	require.NoError(t, v.publish("target", false))
}

func reportsAWrongExport(t *testing.T, server *vm.NFS, vers string) {
	export := server.Export("no_root_squash")
	export.Source += "/missing"
	r := newRig(t, export, vers)
	requireRefusal(t, r.probe(), codes.FailedPrecondition, "check that the server exports this path")
	require.NoError(t, os.Mkdir(r.onServer("missing"), 0o755))
	require.NoError(t, r.probe())
}
