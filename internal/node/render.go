package node

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/templates"
)

// render executes the task's templates, once for each agent that starts it. That comes
// before the image is fetched, whose name, login or archive may be a template's.
func (t *taskRunner) render(ctx context.Context) error {
	if len(t.spec.Templates) == 0 || t.rendered.Load() != nil {
		return nil
	}
	env, all := t.environment(), slices.Clone(t.spec.Templates)
	for i := range all {
		all[i].Destination = t.expand(all[i].Destination, env)
	}
	maps.Insert(env, t.node.self.Properties())
	rendered, err := templates.Render(ctx, all, env)
	if container := t.spec.Config.Container; err == nil && container != nil && container.Load != "" {
		err = rendered.Write(t.templateDirs(), driver.User{})
	}
	if err == nil {
		t.rendered.Store(rendered)
	}
	return err
}

// writeTemplates puts the results in place once the task's user is known. A restart
// finds them as the task left them.
func (t *taskRunner) writeTemplates(user driver.User) (err error) {
	if rendered := t.rendered.Load(); rendered != nil && !t.templatesWritten {
		err = rendered.Write(t.templateDirs(), user)
		t.templatesWritten = err == nil
	}
	return err
}

func (t *taskRunner) templateDirs() templates.Dirs {
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	return templates.Dirs{Task: root.Task(id, t.spec.Name), Shared: root.Shared(id)}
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
