package node

import (
	"context"
	"fmt"
	"maps"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/artifacts"
)

// fetchError is a failure to download an artifact.
type fetchError struct{ error }

// fetchState is what this agent has done about a task's artifacts. Only the task's runner touches it.
type fetchState struct {
	// fetched counts the artifacts that are in place, which a retry leaves alone.
	fetched int
	// unowned wait for the task's user to be known.
	unowned []artifacts.Placed
}

// fetchArtifacts comes before templates and the image, either of which may be an artifact.
// A restart finds the files as the task left them.
func (t *taskRunner) fetchArtifacts(ctx context.Context) error {
	if t.fetched == len(t.spec.Artifacts) {
		return nil
	}
	t.preparing.Lock()
	err := t.makeDirs()
	t.preparing.Unlock()
	if err != nil {
		return setupError{err}
	}
	root, id, env := t.node.config.Dir, t.alloc.alloc.ID, t.environment()
	site := artifacts.Site{
		Task: root.Task(id, t.spec.Name), Shared: root.Shared(id), Scratch: root.Downloads(id, t.spec.Name),
		Limits: t.node.config.Artifacts, Command: t.expand(t.spec.Config.Command, env),
	}
	for ; t.fetched < len(t.spec.Artifacts); t.fetched++ {
		written := t.spec.Artifacts[t.fetched]
		a, shown := t.resolve(written, env), artifacts.Redact(written.Source)
		if t.record().Fetched && (!t.alloc.rebooted || !site.Volatile(a)) {
			continue
		}
		t.update(nil, event(model.EventDownloading, "Downloading %s", shown))
		placed, err := site.Fetch(ctx, a)
		if err != nil {
			return fetchError{fmt.Errorf("cannot fetch %s: %w", shown, err)}
		}
		if a.Chown {
			t.unowned = append(t.unowned, placed)
		}
	}
	return nil
}

func (t *taskRunner) resolve(a model.Artifact, env map[string]string) model.Artifact {
	a.Source, a.Destination = t.expand(a.Source, env), t.expand(a.Destination, env)
	a.Options, a.Headers = maps.Clone(a.Options), maps.Clone(a.Headers)
	for _, pairs := range []map[string]string{a.Options, a.Headers} {
		for name, value := range pairs {
			pairs[name] = t.expand(value, env)
		}
	}
	return a
}

// ownArtifacts completes the downloads. Until that is in the journal, the next agent makes them again.
func (t *taskRunner) ownArtifacts(ctx context.Context, user driver.User) error {
	for _, placed := range t.unowned {
		if err := placed.Chown(user.UID, user.GID); err != nil {
			return err
		}
	}
	if t.unowned = nil; t.fetched == 0 || t.record().Fetched {
		return nil
	}
	t.update(func(r *journal.Task) { r.Fetched = true })
	return t.alloc.save(ctx)
}
