package journal

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"

	bolt "go.etcd.io/bbolt"
)

// sum is the XOR of a hash of each record. bbolt checks none of its data, and a sum
// over all records also shows one that has gone.
type sum [sha256.Size]byte

func (s *sum) bytes() []byte { return s[:] }

// toggle adds a record to the sum, or takes it out again.
func (s *sum) toggle(bucket, key, value []byte) {
	if value != nil {
		hash := sha256.Sum256(bytes.Join([][]byte{bucket, key, value}, []byte{0}))
		subtle.XORBytes(s[:], s[:], hash[:])
	}
}

func sumOf(tx *bolt.Tx) *sum {
	var s sum
	for _, name := range buckets {
		cursor := tx.Bucket(name).Cursor()
		for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
			if !bytes.Equal(name, metaBucket) || !bytes.Equal(key, sumKey) {
				s.toggle(name, key, value)
			}
		}
	}
	return &s
}

// set is the one way to change a record. A nil value removes it.
func set(tx *bolt.Tx, name, key, value []byte) error {
	var s sum
	meta, bucket := tx.Bucket(metaBucket), tx.Bucket(name)
	copy(s[:], meta.Get(sumKey))
	s.toggle(name, key, bucket.Get(key))
	s.toggle(name, key, value)
	if err := meta.Put(sumKey, s.bytes()); err != nil {
		return err
	}
	if value == nil {
		return bucket.Delete(key)
	}
	return bucket.Put(key, value)
}
