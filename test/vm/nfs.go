package vm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/sandbox"
)

// NFSHost is the address at which an [NFS] server is reached.
const NFSHost = "127.0.0.2"

const (
	nfsdControl = "/proc/fs/nfsd"
	pipes       = "/var/lib/nfs/rpc_pipefs"
)

// NFS is the kernel's NFS server, speaking versions 3 to 4.2 over TCP.
type NFS struct {
	t       *testing.T
	root    string
	exports int
	blocked bool
}

// Export is a directory that a server offers, under one path for every version.
type Export struct {
	// Dir is the directory itself, where a test sees what has reached the server.
	Dir string
	// Source is what a client mounts: HOST:/PATH.
	Source string
}

// StartNFS starts a server with no exports. The caller is in a sandbox in the guest;
// a sandbox has room for one server. When the test ends, the sandbox's NFS mounts are
// detached and the server stops.
func StartNFS(t *testing.T) *NFS {
	t.Helper()
	require.True(t, Inside(), "an NFS server runs only in the guest")
	// Version 4 walks down from the root, and cannot export the overlay that the guest's is.
	s := &NFS{t: t, root: sandbox.Dir(t)}
	require.NoError(t, os.MkdirAll("/var/lib/nfs", 0o755))
	require.NoError(t, unix.Mount("tmpfs", "/var/lib/nfs", "tmpfs", 0, "mode=755"))
	require.NoError(t, os.WriteFile("/var/lib/nfs/etab", nil, 0o644))
	require.NoError(t, errors.Join(os.MkdirAll("/run/rpcbind", 0o755), os.Mkdir(pipes, 0o755)))
	if _, err := os.Stat(nfsdControl); errors.Is(err, fs.ErrNotExist) {
		s.run("modprobe", "nfsd")
	}
	require.NoError(t, unix.Mount("nfsd", nfsdControl, "nfsd", 0, ""))
	require.NoError(t, unix.Mount("rpc_pipefs", pipes, "rpc_pipefs", 0, ""))

	// Without a record of its clients, the server cannot cut its grace period short.
	s.run("nfsdcld", "--pipefsdir", pipes)
	s.run("rpcbind")
	require.Eventually(t, func() bool { return exec.Command("rpcinfo", "-t", NFSHost, "100000", "2").Run() == nil }, time.Minute, 20*time.Millisecond)
	s.offer(s.root, "ro,fsid=0")
	s.run("rpc.mountd")
	s.Start()
	t.Cleanup(s.close)
	return s
}

// Export offers a new directory that belongs to root and has mode 0755. The options
// are those of exports(5), such as "no_root_squash"; "rw" comes before them.
func (s *NFS) Export(options ...string) Export {
	s.t.Helper()
	s.exports++
	// Version 3 names an export by its real path, and version 4 from the export with
	// fsid=0. A link from the second name to the first lets both use the second.
	path := fmt.Sprintf("/run/exports/%d", s.exports)
	dir := filepath.Join(s.root, path)
	require.NoError(s.t, errors.Join(os.MkdirAll(dir, 0o755), os.MkdirAll(filepath.Dir(path), 0o755)))
	require.NoError(s.t, os.Symlink(dir, path))
	require.NoError(s.t, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"))
	s.offer(dir, append([]string{fmt.Sprintf("rw,fsid=%d", s.exports)}, options...)...)
	return Export{Dir: dir, Source: NFSHost + ":" + path}
}

func (s *NFS) offer(dir string, options ...string) {
	s.t.Helper()
	s.run("exportfs", "-i", "-o", "no_subtree_check,"+strings.Join(options, ","), "*:"+dir) //nolint:misspell // That is the program's name.
}

// Stop shuts the server down, so that connections to it are refused.
func (s *NFS) Stop() {
	s.t.Helper()
	s.run("rpc.nfsd", "0")
}

// Start undoes [NFS.Stop]. The server skips its grace period, so clients lose their locks.
func (s *NFS) Start() {
	s.t.Helper()
	s.run("rpc.nfsd", "--no-udp", "4")
	const graceOver = nfsdControl + "/v4_end_grace"
	require.Eventually(s.t, func() bool {
		// The write is refused when the period is over already.
		_ = os.WriteFile(graceOver, []byte("Y\n"), 0)
		over, err := os.ReadFile(graceOver)
		return err == nil && string(over) == "Y\n"
	}, time.Minute, 20*time.Millisecond)
}

// Block drops every packet to the server, as when its machine is cut off.
func (s *NFS) Block() {
	s.t.Helper()
	s.run("nft", "table ip nfs { chain cut { type filter hook input priority 0; ip daddr "+NFSHost+" drop; }; }")
	s.blocked = true
}

// Unblock undoes [NFS.Block].
func (s *NFS) Unblock() {
	s.t.Helper()
	s.run("nft", "delete table ip nfs")
	s.blocked = false
}

// close takes the clients away first, since one that outlives its server waits for it.
func (s *NFS) close() {
	if s.blocked {
		s.Unblock()
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("nfs", "nfs4"))
	require.NoError(s.t, err)
	for _, m := range mounts {
		// One that has gone with its parent or its peer is no longer there.
		_ = unix.Unmount(m.Mountpoint, unix.MNT_DETACH)
	}
	s.Stop()
}

// run waits for a program, but not for a daemon that it leaves behind.
func (s *NFS) run(program string, args ...string) {
	s.t.Helper()
	log, err := os.Create("/var/lib/nfs/" + program + ".log")
	require.NoError(s.t, err)
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		out, _ := os.ReadFile(log.Name())
		s.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
