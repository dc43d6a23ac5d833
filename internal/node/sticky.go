package node

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
)

// inherit moves a sticky group's data over from the allocation that this one replaces, if that
// was on this node. Each move is one rename, so the next agent finishes what a crash has left.
// It fails only when ctx ends.
func (r *allocRunner) inherit(ctx context.Context) error {
	root, from, to := r.node.config.Dir, r.alloc.Previous, r.alloc.ID
	started := func(t *taskRunner) bool { return !t.record().Status.Started.IsZero() }
	if !r.group.Sticky || from == "" || slices.ContainsFunc(r.tasks, started) {
		return nil
	}
	if err := r.awaitPrevious(ctx); err != nil {
		return err
	}
	// The target is an empty directory, so the kernel refuses a link that a task has left as the source.
	move := func(t *taskRunner, name string, from, to model.HostPath) {
		err := unix.Rename(string(layout.Join(from, name)), string(layout.Join(to, name)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.update(nil, event(model.EventNotice, "The directory %q stays with allocation %s, as it could not be moved: %v", name, r.alloc.Previous.Short(), err))
		}
	}
	move(r.tasks[0], "data", root.Shared(from), root.Shared(to))
	for _, t := range r.tasks {
		if err := r.persist(ctx, "make a task's directories", t.makeDirs); err != nil {
			return err
		}
		move(t, "local", root.Task(from, t.spec.Name), root.Task(to, t.spec.Name))
	}
	return nil
}
