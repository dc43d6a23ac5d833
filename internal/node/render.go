package node

import (
	"maps"
	"slices"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/node/templates"
)

// render writes the task's templates, once for each agent that starts it.
func (t *taskRunner) render(user driver.User) error {
	if len(t.spec.Templates) == 0 || t.rendered.Load() != nil {
		return nil
	}
	env, all := t.environment(), slices.Clone(t.spec.Templates)
	for i := range all {
		all[i].Destination = t.expand(all[i].Destination, env)
	}
	maps.Insert(env, t.node.self.Properties())
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	added, err := templates.Render(all, templates.Dirs{Task: root.Task(id, t.spec.Name), Shared: root.Shared(id)}, env, user)
	if err == nil {
		t.rendered.Store(&added)
	}
	return err
}
