package journal

import (
	"errors"
	"fmt"
	"sync"

	bolt "go.etcd.io/bbolt"
)

// errAbandoned stands until a commit says otherwise, so one that panics is no success for those who shared it.
var errAbandoned = errors.New("the commit did not finish")

// group lets the writes that arrive during one commit share the next, and its syncs.
// Unlike bbolt's own Batch, it never holds a lone write back.
type group struct {
	// committing is held by the one writer that is at the disk.
	committing sync.Mutex
	mu         sync.Mutex
	waiting    []*change
}

func (g *group) take() (changes []*change) {
	g.mu.Lock()
	defer g.mu.Unlock()
	changes, g.waiting = g.waiting, nil
	return changes
}

type change struct {
	bucket, key, value []byte
	// done and err are guarded by committing.
	done bool
	err  error
}

// write leaves the journal as it was if it fails, as on a full disk, and may be repeated.
func (j *Journal) write(bucket []byte, key string, value []byte) error {
	g, own := &j.group, &change{bucket: bucket, key: []byte(key), value: value, err: errAbandoned}
	g.mu.Lock()
	g.waiting = append(g.waiting, own)
	g.mu.Unlock()

	g.committing.Lock()
	defer g.committing.Unlock()
	if !own.done {
		j.commit(g.take())
	}
	if own.err != nil {
		return fmt.Errorf("write the journal: %w", own.err)
	}
	return nil
}

// commit tries the changes singly if they fail together: a record for which there is no
// room must not take a removal down with it.
func (j *Journal) commit(changes []*change) {
	err := j.db.Update(func(tx *bolt.Tx) error {
		for _, c := range changes {
			if err := set(tx, c.bucket, c.key, c.value); err != nil {
				return err
			}
		}
		return nil
	})
	for i, c := range changes {
		if c.done, c.err = true, err; err != nil && len(changes) > 1 {
			j.commit(changes[i : i+1])
		}
	}
}
