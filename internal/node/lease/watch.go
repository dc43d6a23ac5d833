package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// sweepPatience is how long the agent waits for a sweep before it says that it does.
const sweepPatience = 10 * time.Second

// Watch is the lease of one storage, from before its first mount until after its last.
type Watch struct {
	keeper   *Keeper
	handle   model.Handle
	lapse    context.Context
	announce context.CancelFunc

	mu sync.Mutex
	// slot is nil once the watch has ended.
	slot  *slot
	scope Scope
}

func newWatch(k *Keeper, s *slot, scope Scope) *Watch {
	w := &Watch{keeper: k, handle: scope.Handle, slot: s, scope: scope}
	w.lapse, w.announce = context.WithCancel(context.Background())
	return w
}

// Scope is what the watch would stop.
func (w *Watch) Scope() Scope {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.scope
}

// Lapsed reports whether the deadline has passed. Once it has, no renewal changes that.
func (w *Watch) Lapsed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slot == nil {
		return w.lapse.Err() != nil
	}
	_, live := w.slot.deadline()
	return !live
}

// AfterLapse calls f in a goroutine of its own soon after the deadline has passed.
func (w *Watch) AfterLapse(f func()) (stop func() bool) { return context.AfterFunc(w.lapse, f) }

func (w *Watch) move(to Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slot != nil {
		w.slot.move(to)
	}
}

// Rescope replaces the scope. To widen it, use [Keeper.Guard].
func (w *Watch) Rescope(scope Scope) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slot == nil {
		return errors.New("the lease's watch has ended")
	}
	if err := writeScope(w.slot.dir, w.slot.name, scope); err != nil {
		return fmt.Errorf("tell the lease's watchdog: %w", err)
	}
	w.scope = scope
	return nil
}

// Swept returns once the watchdog has dealt with a watch that has lapsed. An unmount
// before that would write what must be dropped.
func (w *Watch) Swept(ctx context.Context) error {
	return w.await(ctx, func(s *slot) bool {
		if s.word().Load() != swept {
			return false
		}
		if trouble, err := s.dir.ReadFile(s.name + troubleSuffix); err == nil {
			w.keeper.log.Warn("the lease's watchdog could not stop everything", "volume", w.handle.External, "error", string(trouble))
		}
		return true
	})
}

// End ends the watch, once nothing in its scope is mounted. After that the watchdog
// touches nothing for it. It may be repeated.
func (w *Watch) End(ctx context.Context) error {
	var removeErr error
	err := w.await(ctx, func(s *slot) bool {
		return s.locked(func() {
			if removeErr = s.dir.Remove(s.name + deadlineSuffix); removeErr == nil {
				_, _ = s.dir.Remove(s.name+scopeSuffix), s.dir.Remove(s.name+troubleSuffix)
			}
		})
	})
	if err := errors.Join(err, removeErr); err != nil {
		return fmt.Errorf("end the lease's watch: %w", err)
	}
	w.keeper.building.Lock()
	defer w.keeper.building.Unlock()
	w.forget()
	w.keeper.tidy()
	return nil
}

// await returns once the condition holds, or the watch has ended.
func (w *Watch) await(ctx context.Context, condition func(*slot) bool) error {
	ctx, cancel := context.WithTimeout(ctx, sweepPatience)
	defer cancel()
	for {
		w.mu.Lock()
		done := w.slot == nil || condition(w.slot)
		w.mu.Unlock()
		if done {
			return nil
		}
		if !pause(ctx, tick/10) {
			return errors.New("the lease's watchdog is still stopping the volume, whose storage may hang")
		}
	}
}

// forget lets go of the watch's files.
func (w *Watch) forget() {
	if w.Lapsed() {
		w.announce()
	}
	w.keeper.mu.Lock()
	if w.keeper.watches[w.handle] == w {
		delete(w.keeper.watches, w.handle)
	}
	w.keeper.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slot != nil {
		w.slot.close()
		w.slot = nil
	}
}
