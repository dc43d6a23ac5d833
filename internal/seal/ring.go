package seal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/problem"
)

const (
	fileSuffix = ".key"
	// fileLimit keeps a stray file from filling the memory.
	fileLimit = 4096
)

// Ring is a directory with a file for each key. Berth never removes one, and copying a backup
// into the directory can only add to it.
type Ring struct {
	dir string

	mu   sync.RWMutex
	keys map[ID]*Key
	// faults say what is wrong with the files that hold no key.
	faults []string
}

// OpenRing reads the directory, which need not exist. It writes nothing.
func OpenRing(dir string) (*Ring, error) {
	r := &Ring{dir: dir, keys: map[ID]*Key{}}
	return r, r.Reread()
}

// Dir is the ring's directory.
func (r *Ring) Dir() string { return r.dir }

// Reread takes up the keys that somebody has put into the directory.
func (r *Ring) Reread() error {
	entries, err := os.ReadDir(r.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the keyring: %w", err)
	}
	var found []*Key
	var faults []string
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), fileSuffix) {
			continue
		}
		if key, err := readKey(filepath.Join(r.dir, entry.Name())); err != nil {
			faults = append(faults, fmt.Sprintf("; %s there is no key: %v", entry.Name(), err))
		} else {
			found = append(found, key)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range found {
		r.keys[key.id] = key
	}
	r.faults = faults
	return nil
}

func readKey(path string) (*Key, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, fileLimit))
	if err != nil {
		return nil, err
	}
	return Parse(string(text))
}

// Key returns a key, or fails with [problem.KeyMissing].
func (r *Ring) Key(id ID) (*Key, error) {
	if r == nil {
		return nil, problem.New(problem.KeyMissing, "the key %s is needed, and there is no keyring", id)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if key := r.keys[id]; key != nil {
		return key, nil
	}
	return nil, problem.New(problem.KeyMissing, "the key %s is not in %s%s", id, r.dir, strings.Join(r.faults, ""))
}

// Keys lists the keys by ID.
func (r *Ring) Keys() []*Key {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.keys), func(a, b *Key) int { return strings.Compare(string(a.id), string(b.id)) })
}

// Make adds a new key.
func (r *Ring) Make() (*Key, error) {
	key := keyOf(random(secretBytes))
	return key, r.Add(key)
}

// Add puts the keys on disk before the ring offers them, so that no crash loses one that was used.
func (r *Ring) Add(keys ...*Key) error {
	for _, key := range keys {
		if err := r.add(key); err != nil {
			return err
		}
	}
	return nil
}

func (r *Ring) add(key *Key) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := durable.WriteFile(filepath.Join(r.dir, string(key.id)+fileSuffix), []byte(key.Text())); err != nil {
		return err
	}
	r.keys[key.id] = key
	return nil
}

// Mend writes each key again whose file has gone or was damaged while the process ran.
func (r *Ring) Mend() error { return r.Add(r.Keys()...) }
