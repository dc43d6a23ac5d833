package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
)

func TestANodeWithoutItsJournalDoesNotStart(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.New(t, "-dev").Start()
	alloc := a.Run(rig.Job{ID: "app"})
	a.Stop()
	path := filepath.Join(a.DataDir, "client", "journal.db")
	require.NoError(t, os.Rename(path, path+".aside"))
	require.Contains(t, a.Refused("", "agent", "-dev", "-data-dir", a.DataDir), "put it back")
	require.NoError(t, os.WriteFile(path, []byte("garbage"), 0o600))
	require.Contains(t, a.Refused("", "agent", "-dev", "-data-dir", a.DataDir), "is damaged")

	require.NoError(t, os.Rename(path+".aside", path))
	require.Equal(t, alloc.ID, a.Start().Running("app").ID)
}

func TestWorkWaitsForRoomOnTheNodesDisk(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive))
	dir := filepath.Join(a.DataDir, "client")
	require.NoError(t, os.MkdirAll(dir, 0o711))
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4m,mode=711"))
	a.Start()
	require.ErrorIs(t, os.WriteFile(dir+"/ballast", make([]byte, 8<<20), 0o600), unix.ENOSPC)

	// The record is too large for the pages that the journal has to spare.
	job := rig.Job{ID: "app", InGroup: rig.NoRetries, Script: "exec sleep infinity #" + strings.Repeat("x", 64<<10)}
	a.Submit(job)
	alloc, why := a.Waiting("app", problem.NodeFault)
	require.Contains(t, why.Error(), "write the journal")
	require.Contains(t, why.Error(), "no space left on device")
	require.NoError(t, os.Remove(dir+"/ballast"))
	require.Equal(t, alloc.ID, a.Running("app").ID)
}
