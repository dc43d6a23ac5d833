package journal

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/sandbox"
)

func record(i int) Mount {
	return Mount{Attachment: model.AttachmentID(fmt.Sprintf("attachment-%03d", i)), Staging: model.HostPath(strings.Repeat("/stage", 60))}
}

// used returns a closed journal with enough records for a tree of pages.
func used(t *testing.T) (path string, file []byte, records []Mount) {
	path = filepath.Join(t.TempDir(), "journal.db")
	j, err := Open(path)
	require.NoError(t, err)
	for i := range 20 {
		records = append(records, record(i))
		require.NoError(t, j.PutMount(record(i)))
	}
	require.NoError(t, j.Close())
	file, err = os.ReadFile(path)
	require.NoError(t, err)
	return path, file, records
}

func requireRefused(t *testing.T, path, cause string, traces ...string) {
	t.Helper()
	before, _ := os.ReadFile(path)
	_, err := Open(path, traces...)
	require.True(t, problem.Is(err, problem.NodeFault), "%v", err)
	require.ErrorContains(t, err, cause)
	after, _ := os.ReadFile(path)
	require.True(t, bytes.Equal(before, after), "the file has changed")
}

func edit(t *testing.T, path string, change func(meta *bolt.Bucket) error) {
	db, err := bolt.Open(path, 0, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error { return change(tx.Bucket(metaBucket)) }))
	require.NoError(t, db.Close())
}

func TestADamagedJournalIsRefusedAndLeftAlone(t *testing.T) {
	path, file, _ := used(t)
	page := os.Getpagesize()
	for name, damaged := range map[string][]byte{
		"garbage":            bytes.Repeat([]byte("garbage!"), len(file)/8),
		"all zeros":          make([]byte, len(file)),
		"a few bytes":        file[:100],
		"only the headers":   file[:2*page],
		"cut in a page":      file[:4*page+7],
		"zeroed data":        slices.Concat(file[:2*page], make([]byte, len(file)-2*page)),
		"zeroed header":      slices.Concat(make([]byte, page), file[page:]),
		"zeroed next header": slices.Concat(file[:page], make([]byte, page), file[2*page:]),
		"still valid JSON":   bytes.ReplaceAll(file, []byte(`"attachment-007"`), []byte(`"attachment-006"`)),
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
			requireRefused(t, path, "is damaged")
			requireRefused(t, path, "To go on as a new node")
		})
	}
}

func TestAFlippedBitIsRefusedOrChangesNothing(t *testing.T) {
	path, file, records := used(t)
	random, page, refused, rounds := rand.New(rand.NewPCG(1, 2)), os.Getpagesize(), 0, 3000
	if testing.Short() {
		rounds = 200
	}
	disk, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer disk.Close()
	for round := range rounds {
		// A page's references are at its start.
		at := random.IntN(min(12, len(file)/page))*page + random.IntN([]int{32, 128, page}[round%3])
		_, err := disk.WriteAt([]byte{file[at] ^ 1<<random.IntN(8)}, int64(at))
		require.NoError(t, err)
		if inspect(path) != nil {
			refused++
		} else {
			db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true})
			require.NoError(t, err)
			found, err := (&Journal{db: db}).Mounts()
			require.NoError(t, errors.Join(err, db.Close()))
			require.Equal(t, records, found, "byte %d", at)
		}
		_, err = disk.WriteAt(file[at:at+1], int64(at))
		require.NoError(t, err)
	}
	require.Greater(t, refused, rounds/10)
	require.NoError(t, inspect(path))
}

func TestAnOlderFormatIsReadAndALaterOneRefused(t *testing.T) {
	path, _, records := used(t)
	edit(t, path, func(meta *bolt.Bucket) error {
		return errors.Join(meta.Put(formatKey, []byte("1")), meta.Delete(sumKey))
	})
	for range 2 {
		j, err := Open(path)
		require.NoError(t, err)
		found, err := j.Mounts()
		require.NoError(t, errors.Join(err, j.Close()))
		require.Equal(t, records, found)
	}
	edit(t, path, func(meta *bolt.Bucket) error { return meta.Put(formatKey, []byte("4")) })
	requireRefused(t, path, "it has format 4")
	requireRefused(t, path, "Run the version that wrote it")
}

func TestALostJournalMakesNoNewNode(t *testing.T) {
	dir := t.TempDir()
	path, trace := filepath.Join(dir, "journal.db"), filepath.Join(dir, "alloc", "one")
	require.NoError(t, os.MkdirAll(trace, 0o700))
	requireRefused(t, path, trace, "alloc/*")
	require.NoFileExists(t, path)
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	requireRefused(t, path, "is missing or empty", "alloc/*")

	require.NoError(t, os.Remove(trace))
	j, err := Open(path, "alloc/*")
	require.NoError(t, err)
	require.NoError(t, j.Close())
}

func TestAFullDiskLosesNothingAndWritesGoOnAfterwards(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	dir := sandbox.Dir(t)
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"))
	path, ballast := filepath.Join(dir, "journal.db"), filepath.Join(dir, "ballast")
	fill := func() { require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 2<<20), 0o600), unix.ENOSPC) }
	fill()
	requireRefused(t, path, "no space left")
	require.NoError(t, os.Remove(ballast))
	j, err := Open(path)
	require.NoError(t, err)

	fill()
	var written []Mount
	for err = j.PutMount(record(0)); err == nil; err = j.PutMount(record(len(written))) {
		written = append(written, record(len(written)))
	}
	require.ErrorIs(t, err, unix.ENOSPC)
	found, err := j.Mounts()
	require.NoError(t, err)
	require.Equal(t, written, found)

	require.NoError(t, os.Remove(ballast))
	written = append(written, record(len(written)))
	require.NoError(t, j.PutMount(written[len(written)-1]))
	require.NoError(t, j.Close())
	j, err = Open(path)
	require.NoError(t, err)
	found, err = j.Mounts()
	require.NoError(t, errors.Join(err, j.Close()))
	require.Equal(t, written, found)
}
