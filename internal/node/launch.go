package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
)

// setupError is a failure of the node's own preparations, and not of the driver.
type setupError struct{ error }

// launch takes the task from its turn to a running process. Waiting ends when the task
// must stop; what must not be left half done runs under ctx instead.
func (t *taskRunner) launch(ctx, waiting context.Context) error {
	if err := t.alloc.awaitPrevious(waiting); err != nil {
		return err
	}
	if err := cmp.Or(t.alloc.await(waiting, t.mayStart), t.over.Err(), waiting.Err()); err != nil {
		return err
	}
	if err := t.fetchArtifacts(waiting); err != nil {
		return err
	}
	// The next start asks the driver again, since an image can change or go.
	defer t.forgetUser()
	user, err := t.prepareWithData(waiting)
	if err != nil {
		return err
	}
	if err := t.setUp(ctx, user); err != nil {
		return setupError{err}
	}
	hold, err := t.acquire(waiting)
	if err != nil {
		return err
	}
	task := t.describe()
	for _, notice := range slices.Concat(hold.Notices, t.hiddenAutomounts()) {
		t.update(nil, event(model.EventNotice, "%s", notice))
	}
	var process driver.Process
	if err = t.bindSubPaths(waiting); err != nil {
		err = setupError{err}
	} else if err = t.over.Err(); err == nil && hold.Lapsed() == "" && t.stillDue() {
		process, err = t.driver.Start(ctx, task)
	}
	if err != nil || process == nil {
		defer hold.End()
		_ = t.dropSubPaths() // The next start, or the task's end, tries again.
		if hold.Lapsed() != "" {
			return nil // It is no failure of the task's, which waits for its volumes again.
		}
		return err
	}
	t.adopt(process, hold, false)
	if images, ok := t.driver.(driver.StopSignaler); ok && t.spec.KillSignal == "" {
		signal := images.StopSignal(ctx, task)
		t.update(func(r *journal.Task) { r.StopSignal = signal })
	}
	return nil
}

// prepare returns the user that the task will run as.
func (t *taskRunner) prepare(ctx context.Context) (driver.User, error) {
	t.preparing.Lock()
	defer t.preparing.Unlock()
	if t.user == nil {
		err := t.makeDirs()
		if err == nil {
			err = t.writePayload()
		}
		if err == nil {
			err = t.render(ctx)
		}
		if err != nil {
			return driver.User{}, setupError{err}
		}
		user, err := t.driver.Prepare(ctx, t.describe())
		if err != nil {
			return user, err
		}
		t.user = &user
	}
	return *t.user, nil
}

// forgetUser has the task prepared anew, unless it has a process, whose user is settled.
func (t *taskRunner) forgetUser() {
	t.preparing.Lock()
	defer t.preparing.Unlock()
	if t.process == nil {
		t.user = nil
	}
}

// setUp readies all that the task needs apart from its CSI volumes.
func (t *taskRunner) setUp(ctx context.Context, user driver.User) error {
	if err := t.furnish(user); err != nil {
		return err
	}
	if err := t.ownArtifacts(ctx, user); err != nil {
		return err
	}
	if err := t.writeTemplates(ctx, user); err != nil {
		return err
	}
	if err := t.writeResolver(); err != nil {
		return err
	}
	if err := t.makeSources(user); err != nil {
		return err
	}
	if err := t.openPropagation(); err != nil {
		return err
	}
	return t.alloc.connect(ctx)
}

// openPropagation lets mounts pass through the host paths for which the task asks
// that. The driver has by now allowed the task to have them.
func (t *taskRunner) openPropagation() error {
	var errs []error
	propagates := func(mode model.Propagation) bool { return mode == model.HostToTask || mode == model.Bidirectional }
	for _, m := range t.describe().Config.Mounts {
		if propagates(m.Propagation) && filepath.IsAbs(m.Source) {
			errs = append(errs, mount.Propagate(model.HostPath(m.Source)))
		}
	}
	for _, m := range t.spec.Mounts {
		if source, _ := t.alloc.source(m.Volume); source == "" {
			errs = append(errs, fmt.Errorf("the node's configuration no longer has the host volume for %q", m.Volume))
		} else if propagates(m.Propagation) && t.alloc.alloc.Claim(m.Volume) == nil {
			errs = append(errs, mount.Propagate(source))
		}
	}
	return errors.Join(errs...)
}

// hiddenAutomounts notes each volume whose automounts the task will never see.
func (t *taskRunner) hiddenAutomounts() (notices []string) {
	names := map[model.HostPath]string{}
	for _, m := range t.spec.Mounts {
		if source, _ := t.alloc.source(m.Volume); m.Propagation == "" || m.Propagation == model.Private {
			names[source] = m.Volume
		}
	}
	found, _ := mount.Automounts(slices.Sorted(maps.Keys(names))) // Without the mount table there is nothing to note.
	for _, source := range found {
		notices = append(notices, fmt.Sprintf("Volume %q is an autofs mount, and the task will not see what it mounts; "+
			`set propagation_mode = "host-to-task" in its volume_mount`, names[source]))
	}
	return notices
}
