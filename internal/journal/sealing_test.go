package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/berth-project/berth/internal/model"
)

func TestAnUnsealedJournalIsSealedInPlaceAndLeavesNoTrace(t *testing.T) {
	path, _, mounts := used(t)
	keys := filepath.Join(filepath.Dir(path), "keyring")
	require.NoError(t, os.RemoveAll(keys))
	var allocs []Alloc
	edit(t, path, func(meta *bolt.Bucket) (err error) {
		for i := range 30 {
			a := Alloc{Alloc: model.Alloc{ID: model.AllocID(fmt.Sprint(10 + i))}, JobName: strings.Repeat("precious", 1+i*i)}
			value, _ := json.Marshal(a)
			allocs, err = append(allocs, a), errors.Join(err, set(meta.Tx(), allocBucket, []byte(a.Alloc.ID), value))
		}
		return errors.Join(err, set(meta.Tx(), metaBucket, sealKey, nil), set(meta.Tx(), metaBucket, formatKey, []byte("2")))
	})
	edit(t, path, func(meta *bolt.Bucket) error { return set(meta.Tx(), allocBucket, []byte("39"), nil) })
	allocs = allocs[:29]
	holds := func() bool {
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.Contains(string(file), "precious")
	}
	require.True(t, holds())
	before, err := os.Stat(path)
	require.NoError(t, err)

	for range 3 {
		peeked, err := Peek(path)
		require.NoError(t, err)
		require.Equal(t, Contents{Allocs: allocs, Mounts: mounts}, peeked)
		j, err := Open(path)
		require.NoError(t, err)
		require.False(t, holds())
		require.NoError(t, errors.Join(j.PutAlloc(allocs[3]), j.Close()))
	}
	after, err := os.Stat(path)
	require.NoError(t, err)
	require.True(t, os.SameFile(before, after))

	require.NoError(t, os.Rename(keys, keys+".aside"))
	requireRefused(t, path, "is encrypted, and was left as it is")
	require.NoDirExists(t, keys)
}
