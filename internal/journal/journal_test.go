package journal

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestAJournalKeepsItsNodeAndWhatIsLeftToUndo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.db")
	j, err := Open(path)
	require.NoError(t, err)
	id := j.NodeID()
	staged := Mount{Attachment: "staged", Handle: model.Handle{Plugin: "p", External: "a/b"}, Staging: "/stage"}
	require.NoError(t, j.PutMount(staged))
	require.NoError(t, j.PutMount(Mount{Attachment: "undone", Staging: "/other"}))
	require.NoError(t, j.PutMount(Mount{Attachment: "undone"}))
	require.NoError(t, j.Close())

	j, err = Open(path)
	require.NoError(t, err)
	require.Equal(t, id, j.NodeID())
	mounts, err := j.Mounts()
	require.NoError(t, err)
	require.Equal(t, []Mount{staged}, mounts)
	require.EqualValues(t, 2, j.Start())
	require.NoError(t, j.Close())
}
