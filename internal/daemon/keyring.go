package daemon

import (
	"context"
	"os"
	"path/filepath"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire/rpc"
	"github.com/berth-project/berth/internal/wire/trust"
)

// keyring must be read before the server writes to its directory, which tells whether that is new.
func (a *agent) keyring() (store.Keyring, error) {
	ring, err := seal.OpenRing(filepath.Join(a.dir.server(), "keyring"))
	_, unused := os.Stat(trust.ServerFiles(a.dir.server()).Authority)
	return store.Keyring{
		Ring: ring, New: unused != nil, Temporary: a.dir.temporary,
		Fetch: func(ctx context.Context, plea store.Plea) ([]*seal.Key, error) {
			return rpc.FetchKeys(ctx, plea.Servers, trust.ClusterOf(plea.Certificate), plea.Ticket)
		},
		Waiting: func(err error) { a.gate.waitFor(problem.From(err)) },
	}, err
}
