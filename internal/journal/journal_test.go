package journal

import (
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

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

// together has the writes wait for the disk at once, and returns how each ended.
func together(j *Journal, mounts []Mount) []error {
	errs := make([]error, len(mounts))
	var writers sync.WaitGroup
	j.group.committing.Lock()
	for i, m := range mounts {
		writers.Go(func() { errs[i] = j.PutMount(m) })
	}
	for waiting := 0; waiting < len(mounts); runtime.Gosched() {
		j.group.mu.Lock()
		waiting = len(j.group.waiting)
		j.group.mu.Unlock()
	}
	j.group.committing.Unlock()
	writers.Wait()
	return errs
}

func TestWritesThatWaitShareACommitButNotAFailure(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.db")
	j, err := Open(path)
	require.NoError(t, err)
	commits := func() (id int) {
		require.NoError(t, j.db.View(func(tx *bolt.Tx) error { id = tx.ID(); return nil }))
		return id
	}
	a, b, c := Mount{Attachment: "a", Staging: "/a"}, Mount{Attachment: "b", Staging: "/b"}, Mount{Attachment: "c", Staging: "/c"}
	before := commits()
	require.Equal(t, []error{nil, nil}, together(j, []Mount{a, b}))
	require.Equal(t, before+1, commits())

	errs := together(j, []Mount{{Attachment: "a"}, {Staging: "/without/a/key"}, c})
	require.NoError(t, errs[0])
	require.ErrorIs(t, errs[1], bolterrors.ErrKeyRequired)
	require.NoError(t, errs[2])
	require.NoError(t, j.Close())

	j, err = Open(path)
	require.NoError(t, err)
	mounts, err := j.Mounts()
	require.NoError(t, err)
	require.Equal(t, []Mount{b, c}, mounts)
	require.NoError(t, j.Close())
}

// bbolt panics at a damaged page, and other goroutines run on while the process is ending.
func TestNoWriteSucceedsWhoseCommitPanicked(t *testing.T) {
	j, err := Open(filepath.Join(t.TempDir(), "journal.db"))
	require.NoError(t, err)
	defer j.Close()
	j.group.waiting = []*change{{bucket: []byte("missing"), key: []byte("k")}}
	j.group.committing.Lock()
	result := make(chan error)
	go func() { result <- j.PutMount(Mount{Attachment: "a", Staging: "/a"}) }()
	var taken []*change
	for ; len(taken) < 2; runtime.Gosched() {
		taken = append(taken, j.group.take()...)
	}
	require.Panics(t, func() { j.commit(taken) })
	j.group.committing.Unlock()
	require.Error(t, <-result)
}
