package daemon

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire/rpc"
	"github.com/berth-project/berth/internal/wire/trust"
)

// keyring must be read before the server writes to its directory, which tells whether that is new.
func (a *agent) keyring() (store.Keyring, error) {
	dir := filepath.Join(a.dir.server(), "keyring")
	ring, err := seal.OpenRing(dir)
	_, unused := os.Stat(trust.ServerFiles(a.dir.server()).Authority)
	doubtful := a.config.Server.Etcd != nil && fleeting(dir)
	if doubtful {
		a.log.Warn("the keyring is in memory or in a container's own layer, and an encrypted state is lost with its last copy; put it on a disk", "dir", dir)
	}
	return store.Keyring{
		Ring: ring, New: unused != nil || doubtful, Temporary: a.dir.temporary,
		Fetch: func(ctx context.Context, plea store.Plea) ([]*seal.Key, error) {
			return rpc.FetchKeys(ctx, plea.Servers, trust.ClusterOf(plea.Certificate), plea.Ticket)
		},
		Waiting: func(err error) { a.gate.waitFor(problem.From(err)) },
	}, err
}

// fleeting reports whether a directory, which need not exist yet, is on a filesystem that outlasts the
// restart of a process, and yet goes with its machine or container.
func fleeting(dir string) bool {
	var fs unix.Statfs_t
	for unix.Statfs(dir, &fs) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return slices.Contains([]uint32{unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC}, uint32(fs.Type))
}
