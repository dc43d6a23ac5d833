package volumes

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/problem"
)

// perform makes one call. The journal gains a mount before the call that makes it,
// and loses it only after the kernel shows it gone, so a crash anywhere in here
// leaves a record of all that may exist (G6).
func (m *Manager) perform(ctx context.Context, s *step) *problem.Problem {
	if s.action == mounts.Expand {
		return m.ask(ctx, s)
	}
	// The path is what the plugin mounts on, and dir is what it expects to exist.
	path, dir := s.call.Staging, s.call.Staging
	if s.action.Alloc != "" {
		path, dir = s.call.Target, model.HostPath(filepath.Dir(string(s.call.Target)))
	}
	if !s.action.Step.Undoes() {
		if err := m.Journal.PutMount(s.after); err != nil {
			return problem.New(problem.NodeFault, "%v", err)
		}
		if s.leased {
			return m.callGuarded(ctx, s, dir)
		}
		return m.call(ctx, s, dir)
	}
	if why := m.beforeUndo(ctx, s); why != nil {
		return why
	}
	if s.action.Step == model.StepUnpublish {
		if err := mount.DropSubPaths(path); err != nil {
			return problem.New(problem.StillMounted, "%v", err)
		}
	}
	if why := m.call(ctx, s, dir); why != nil && (!s.abandons(s.action) || why.Code == problem.PluginUnanswered) {
		return why
	}
	switch left, err := mount.Beneath(dir); {
	case err != nil:
		return problem.New(problem.NodeFault, "%v", err)
	case left != "":
		return problem.New(problem.StillMounted, "the host still sees a mount at %s", left)
	}
	// The watch begins after the record and ends before it, so there is none without one.
	if err := m.afterUndo(ctx, s); err != nil {
		return problem.New(problem.NodeFault, "%v", err)
	}
	if err := m.Journal.PutMount(s.after); err != nil {
		return problem.New(problem.NodeFault, "%v", err)
	}
	// Some plugins fail a repeated undo without the directory, so it outlives the record.
	m.remove(path, dir)
	return nil
}

func (m *Manager) call(ctx context.Context, s *step, dir model.HostPath) *problem.Problem {
	if why := s.cannotCall(s.action); why != nil {
		return why
	}
	// MkdirAll would look at dir itself, and hang if a dead volume is staged there.
	err := os.MkdirAll(filepath.Dir(string(dir)), 0o700)
	if err == nil {
		err = os.Mkdir(string(dir), 0o750)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return problem.New(problem.NodeFault, "%v", err)
	}
	return m.ask(ctx, s)
}

func (m *Manager) ask(ctx context.Context, s *step) *problem.Problem {
	done, err := m.Plugins.Turn(ctx, s.call.Attachment.Handle)
	if err != nil {
		return problem.New(problem.PluginUnanswered, "%v", err)
	}
	defer done()
	why := s.endpoint.Client.Node(ctx, s.call)
	s.endpoint.Note(ctx, model.NodePlugin, s.call.Attachment.Handle, why)
	return why
}

// remove takes away what is empty. The kernel refuses a mount point, and files that
// were written where a volume should have been are left for their owner to find (G7).
func (m *Manager) remove(paths ...model.HostPath) {
	for _, path := range paths {
		if err := os.Remove(string(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			m.Log.Warn("left a path that is not empty", "error", err)
			return
		}
	}
}

// sweep removes the directories that a crash left after their record had gone.
func (m *Manager) sweep(records []journal.Mount) {
	known := map[model.HostPath]bool{}
	for _, record := range records {
		known[record.Staging] = true
		for _, target := range record.Targets {
			known[target] = true
		}
	}
	for _, plugin := range names(m.Root.Plugins()) {
		stages, publications := m.Root.Stages(model.PluginID(plugin)), m.Root.Publications(model.PluginID(plugin))
		for _, name := range names(stages) {
			if staging := layout.Join(stages, name); !known[staging] {
				m.remove(staging)
			}
		}
		for _, name := range names(publications) {
			if target := layout.Join(publications, name, "mount"); !known[target] {
				m.remove(target, layout.Join(publications, name))
			}
		}
	}
}

// names lists a directory. One that cannot be read has nothing to sweep.
func names(dir model.HostPath) []string {
	entries, _ := os.ReadDir(string(dir))
	all := make([]string, len(entries))
	for i, entry := range entries {
		all[i] = entry.Name()
	}
	return all
}
