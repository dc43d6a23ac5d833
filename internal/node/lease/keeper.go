package lease

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// ErrLapsed says that nothing may be mounted or started, as the lease has run out.
var ErrLapsed = errors.New("the node's lease has run out")

// Keeper holds the node's one deadline, and gives it to every watch.
type Keeper struct {
	path model.HostPath
	log  *slog.Logger

	// building is held while watches begin or end, which a renewal never waits for.
	building sync.Mutex
	// post is nil while there is no watch.
	post *post

	mu       sync.Mutex
	deadline Instant
	watches  map[model.Handle]*Watch
	changed  func()
}

// Open takes up the watches that an earlier agent left in the directory, and leaves
// them at most [model.LeaseTime]. Without one that is live, the lease has run out.
func Open(dir model.HostPath, log *slog.Logger) (*Keeper, error) {
	k := &Keeper{path: dir, log: log, watches: map[model.Handle]*Watch{}, changed: func() {}}
	// It is made now because the disk may be full when the first watch begins.
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return nil, fmt.Errorf("make the lease's directory: %w", err)
	}
	if _, err := os.Stat(filepath.Join(string(dir), alivePipe)); errors.Is(err, fs.ErrNotExist) {
		return k, nil
	}
	if err := k.resume(); err != nil {
		k.Close()
		return nil, fmt.Errorf("take up the lease in %s: %w", dir, err)
	}
	return k, nil
}

func (k *Keeper) resume() (err error) {
	if k.post, err = openPost(k.path, k.log); err != nil {
		k.post = nil
		return err
	}
	names, err := slotNames(k.post.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		s, err := openSlot(k.post.dir, name)
		if err != nil {
			return err
		}
		scope, err := s.scope()
		k.watches[scope.Handle] = newWatch(k, s, scope)
		if err != nil {
			return err
		}
		if deadline, live := s.deadline(); live {
			deadline = min(deadline, Now().Add(model.LeaseTime))
			s.move(deadline)
			k.deadline = max(k.deadline, deadline)
		}
	}
	k.post.keep(k.notice)
	k.tidy()
	return nil
}

// Notify has changed called, without a lock, when a watch lapses or the lease is revived.
func (k *Keeper) Notify(changed func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.changed = changed
}

// Renew sets the deadline to d after sent. A lease that has run out is renewed only with
// revive. It only writes to memory.
func (k *Keeper) Renew(sent Instant, d time.Duration, revive bool) {
	k.mu.Lock()
	held, changed := Now() < k.deadline, k.changed
	if held || revive {
		k.deadline = sent.Add(d)
		for _, w := range k.watches {
			w.move(k.deadline)
		}
	}
	k.mu.Unlock()
	if !held && revive {
		changed()
	}
}

// Held reports whether the node has its lease.
func (k *Keeper) Held() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return Now() < k.deadline
}

// Find returns the storage's watch, or nil.
func (k *Keeper) Find(h model.Handle) *Watch {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.watches[h]
}

func (k *Keeper) all() []*Watch {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.watches))
}

// Guard begins a watch of the storage, or gives the one that it has a new scope. Once it
// has succeeded, a watchdog stops all in the scope at the deadline. It may fail with [ErrLapsed].
func (k *Keeper) Guard(scope Scope) (_ *Watch, err error) {
	k.building.Lock()
	defer k.building.Unlock()
	defer k.tidy()
	w := k.Find(scope.Handle)
	switch {
	case w != nil:
		err = errors.Join(w.Rescope(scope), k.post.man())
	case k.Held():
		w, err = k.begin(scope)
	default:
		err = ErrLapsed
	}
	// If it is live after the scope was written, no sweep can have missed that scope.
	if err == nil && w.Lapsed() {
		err = ErrLapsed
	}
	return w, err
}

func (k *Keeper) begin(scope Scope) (*Watch, error) {
	if k.post == nil {
		post, err := openPost(k.path, k.log)
		if err != nil {
			return nil, fmt.Errorf("prepare the lease's directory: %w", err)
		}
		k.post = post
		post.keep(k.notice)
	}
	if err := k.post.man(); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	dir, name := k.post.dir, fmt.Sprint(model.Digest(string(scope.Handle.Plugin), string(scope.Handle.External)), "-", int64(Now()))
	err := writeScope(dir, name, scope)
	if err == nil {
		err = replace(dir, name+deadlineSuffix, binary.NativeEndian.AppendUint64(nil, uint64(k.deadline)))
	}
	if err != nil {
		return nil, fmt.Errorf("begin the lease's watch: %w", err)
	}
	s, err := openSlot(dir, name)
	if err != nil {
		return nil, fmt.Errorf("begin the lease's watch: %w", errors.Join(err, dir.Remove(name+deadlineSuffix)))
	}
	k.watches[scope.Handle] = newWatch(k, s, scope)
	return k.watches[scope.Handle], nil
}

// tidy removes a post that has no watch. The caller holds the building lock.
func (k *Keeper) tidy() {
	if k.post != nil && len(k.all()) == 0 {
		k.post.remove()
		k.post = nil
	}
}

// notice tells the agent of each watch that has lapsed since the last time.
func (k *Keeper) notice() {
	for _, w := range k.all() {
		if w.lapse.Err() == nil && w.Lapsed() {
			k.log.Warn("the lease has run out, so a volume's users are killed and it is unmounted", "plugin", w.handle.Plugin, "volume", w.handle.External)
			w.announce()
			k.mu.Lock()
			changed := k.changed
			k.mu.Unlock()
			changed()
		}
	}
}

// Close leaves the watches and their deadline in force.
func (k *Keeper) Close() {
	k.building.Lock()
	defer k.building.Unlock()
	if k.post != nil {
		k.post.leave()
		k.post = nil
	}
	for _, w := range k.all() {
		w.forget()
	}
}
