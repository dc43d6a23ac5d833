package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/templates"
	"github.com/berth-project/berth/internal/problem"
)

// errNoData means that a template has no result yet, for want of data.
var errNoData = errors.New("a template waits for its data")

// templateState is a task's part of what is known of its templates. The journal has the
// stamps of the results that the task was given.
type templateState struct {
	rendered atomic.Pointer[templates.Rendered]
	// dataWaits are what keeps the task from starting.
	dataWaits atomic.Pointer[[]problem.Problem]
	// templatesWritten is set once this agent has written every file.
	templatesWritten bool
}

func (t *taskRunner) templates() templates.Task {
	env, all := t.environmentWith(nil), slices.Clone(t.spec.Templates)
	for i := range all {
		all[i].Source, all[i].Destination = t.expand(all[i].Source, env), t.expand(all[i].Destination, env)
	}
	maps.Insert(env, t.node.self.Properties())
	root, a := t.node.config.Dir, t.alloc.alloc
	return templates.Task{
		Templates: all, Env: env, Dirs: templates.Dirs{Task: root.Task(a.ID, t.spec.Name), Shared: root.Shared(a.ID)},
		Alloc: a.ID, Name: t.spec.Name, Namespace: a.Job.Namespace, Servers: t.node.uplink.follow, Consul: t.node.consul.Client(),
	}
}

// lastRendered is the latest result, if need be from the files that an earlier agent left.
func (t *taskRunner) lastRendered() *templates.Rendered {
	if t.rendered.Load() == nil && len(t.spec.Templates) > 0 {
		t.rendered.CompareAndSwap(nil, t.templates().Recall(t.record().Templates))
	}
	return t.rendered.Load()
}

// render brings the task's templates up to date, as far as their data can be had. That
// comes before the image is fetched, whose name, login or archive may be a template's.
// It does not wait for data to appear, since another task may be the caller, and be the
// one that makes the data.
func (t *taskRunner) render(ctx context.Context) error {
	if len(t.spec.Templates) == 0 || t.record().Status.State == model.TaskRunning {
		return nil
	}
	task := t.templates()
	task.Afresh = t.spec.Restart.RenderTemplates && t.record().Status.Restarts > 0
	for rendered := range task.Follow(ctx, t.lastRendered()) {
		waits, err := rendered.Lacking()
		if err != nil {
			return err
		}
		if t.rendered.Store(rendered); waits != nil {
			return errNoData
		}
		if container := t.spec.Config.Container; container != nil && container.Load != "" {
			for i := range rendered.Results {
				err = errors.Join(err, rendered.Results[i].Write(task.Dirs, driver.User{}))
			}
		}
		return err
	}
	return ctx.Err()
}

// prepareWithData is prepare, and waits for the data that the task's templates lack.
func (t *taskRunner) prepareWithData(ctx context.Context) (driver.User, error) {
	for {
		user, err := t.prepare(ctx)
		if setup, ok := errors.AsType[setupError](err); !ok || !errors.Is(setup.error, errNoData) {
			return user, err
		}
		if err := t.awaitData(ctx); err != nil {
			return user, setupError{err}
		}
	}
}

func (t *taskRunner) awaitData(ctx context.Context) error {
	defer t.node.changed()
	defer t.dataWaits.Store(nil)
	for rendered := range t.templates().Follow(ctx, t.rendered.Load()) {
		waits, err := rendered.Lacking()
		if err != nil {
			return err
		}
		if t.rendered.Store(rendered); waits == nil {
			return nil
		}
		t.dataWaits.Store(&waits)
		t.node.changed()
	}
	return ctx.Err()
}

// templateWaits are the reasons why tasks of the allocation wait for data.
func (r *allocRunner) templateWaits() (all []problem.Problem) {
	for _, task := range r.tasks {
		if waits := task.dataWaits.Load(); waits != nil {
			all = append(all, *waits...)
		}
	}
	return all
}

// writeTemplates puts the results in place once the task's user is known. A restart
// finds those that have not changed as the task left them. The stamps are in the journal
// before the task starts, so the next agent knows what it was started with.
func (t *taskRunner) writeTemplates(ctx context.Context, user driver.User) error {
	if len(t.spec.Templates) == 0 {
		return nil
	}
	rendered, dirs, before := t.lastRendered(), t.templates().Dirs, t.record().Templates
	all := !t.templatesWritten || t.spec.Restart.RenderTemplates
	stamps := make([]model.TemplateStamp, len(rendered.Results))
	for i := range rendered.Results {
		result := &rendered.Results[i]
		if !result.Ready {
			return errNoData
		}
		if all || before[i].Owed || before[i].Differs(result.Stamp) {
			if err := result.Write(dirs, user); err != nil {
				return err
			}
		}
		stamps[i] = result.Stamp
		if script := result.Template.Change.Script; script != nil && script.OnFirstRender {
			stamps[i].Owed = before == nil || before[i].Owed
		}
	}
	t.templatesWritten = true
	t.update(func(r *journal.Task) { r.UID, r.GID = user.UID, user.GID })
	return t.stamp(ctx, stamps)
}

// stamp records the stamps durably, and fails only when ctx ends.
func (t *taskRunner) stamp(ctx context.Context, stamps []model.TemplateStamp) error {
	if slices.Equal(stamps, t.record().Templates) {
		return nil
	}
	t.update(func(r *journal.Task) { r.Templates = slices.Clone(stamps) })
	return t.alloc.save(ctx)
}

// scrub removes from an engine's error what may be a secret: the variables that
// templates have set, and the options of Docker's own volumes, which are mount flags.
func (t *taskRunner) scrub(text string) string {
	var variables model.Secrets
	if rendered := t.rendered.Load(); rendered != nil {
		variables = rendered.Variables
	}
	var flags model.MountFlags
	for _, m := range t.describe().Config.Mounts {
		if m.NamedVolume != nil {
			flags = append(flags, m.NamedVolume.Options["o"])
		}
	}
	return model.Scrub(text, variables, flags)
}
