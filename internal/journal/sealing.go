package journal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
)

// The key is the node's own, in a ring beside the journal, since a node must read its journal while no
// server answers. An earlier format is converted within the file, in one transaction: the servers would
// take a new file for a copy of the node.

// findKey leaves the key nil if no record needs one.
func (j *Journal) findKey(path string) (*seal.Ring, error) {
	dir := filepath.Dir(path)
	ring, err := seal.OpenRing(filepath.Join(dir, "keyring"))
	if err != nil {
		return nil, err
	}
	return ring, j.db.View(func(tx *bolt.Tx) (err error) {
		id := tx.Bucket(metaBucket).Get(sealKey)
		if first, _ := tx.Bucket(allocBucket).Cursor().First(); id == nil || first == nil {
			return nil
		}
		if j.key, err = ring.Key(seal.ID(id)); err != nil {
			return problem.New(problem.NodeFault, "the journal %s is encrypted, and was left as it is: %s", path, problem.From(err).Message).
				Fix("If the key was moved, put it back. "+startAnew, dir)
		}
		return nil
	})
}

// firstKey returns a key that is on disk, where a start that crashed may have left one.
func firstKey(ring *seal.Ring) (*seal.Key, error) {
	if keys := ring.Keys(); len(keys) > 0 {
		return keys[0], nil
	}
	return ring.Make()
}

// sealAllocs seals the records of an earlier format, and names the key.
func (j *Journal) sealAllocs(tx *bolt.Tx) error {
	sealed := map[string][]byte{}
	if tx.Bucket(metaBucket).Get(sealKey) == nil {
		cursor := tx.Bucket(allocBucket).Cursor()
		for id, value := cursor.First(); id != nil; id, value = cursor.Next() {
			sealed[string(id)] = j.key.Seal(string(id), value)
		}
	}
	for id, value := range sealed {
		if err := set(tx, allocBucket, []byte(id), value); err != nil {
			return err
		}
	}
	return set(tx, metaBucket, sealKey, []byte(j.key.ID()))
}

// wipeFreePages zeroes the pages that bbolt has let go of, in which records of an earlier format linger.
// No record rests on them, so a crash at any point is harmless, and the next start does the rest.
func (j *Journal) wipeFreePages(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(path)
	size := j.db.Info().PageSize
	zeros := make([]byte, size)
	if err == nil {
		err = j.db.View(func(tx *bolt.Tx) error {
			for at := 0; at+size <= len(content); at += size {
				page, err := tx.Page(at / size) // It is nil beyond the last page in use.
				if err == nil && (page == nil || page.Type == "free") && !bytes.Equal(content[at:at+size], zeros) {
					_, err = file.WriteAt(zeros, int64(at))
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return errors.Join(err, file.Sync(), file.Close())
}
