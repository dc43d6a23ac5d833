package daemon

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire/trust"
)

func TestADirectoryInMemoryIsNotTakenToLast(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "") //nolint:usetesting // It must be in memory.
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	var log strings.Builder
	a := &agent{dir: &dataDir{path: dir}, log: slog.New(slog.NewTextHandler(&log, nil))}
	used := trust.ServerFiles(a.dir.server()).Authority
	require.NoError(t, os.MkdirAll(filepath.Dir(used), 0o700))
	require.NoError(t, os.WriteFile(used, nil, 0o600))

	// An embedded etcd goes with its keys.
	for _, etcd := range []*store.External{nil, {}} {
		a.config.Server.Etcd = etcd
		keyring, err := a.keyring()
		require.NoError(t, err)
		require.Equal(t, etcd != nil, keyring.New)
		require.Equal(t, etcd != nil, strings.Contains(log.String(), "put it on a disk"))
	}
	require.False(t, fleeting("/proc/self/absent"))
}
