package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
)

const (
	// passDir lets any user reach what lies beneath, but not list it.
	passDir = 0o711
	// openDir is for a task, which may change its user as it goes. It lies beneath a
	// directory that keeps others out.
	openDir = 0o777
	// secretsBytes is the size of a task's secrets directory.
	secretsBytes = 1 << 20
)

type directory struct {
	path model.HostPath
	mode fs.FileMode
}

// makeDirs makes those that are missing, parents first, with their exact modes.
func makeDirs(dirs ...directory) error {
	for _, dir := range dirs {
		err := os.Mkdir(string(dir.path), dir.mode)
		if err == nil {
			err = os.Chmod(string(dir.path), dir.mode)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// makeDirs keeps the host's users out, who can read an allocation's ID in the mount table.
func (r *allocRunner) makeDirs() error {
	root, id := r.node.config.Dir, r.alloc.ID
	return makeDirs(
		directory{root.Alloc(id), 0o700},
		directory{root.Shared(id), openDir | fs.ModeSticky},
		directory{root.Logs(id), 0o755},
		directory{layout.Join(root.Shared(id), "data"), openDir},
		directory{layout.Join(root.Shared(id), "tmp"), openDir | fs.ModeSticky},
		directory{parent(root.Run(id)), passDir},
		directory{root.Run(id), 0o700},
		directory{root.CNI(), 0o700},
	)
}

// cleanUp takes away what must not outlast the allocation's tasks. Its logs and files stay.
func (r *allocRunner) cleanUp(ctx context.Context) error {
	root, id := r.node.config.Dir, r.alloc.ID
	var errs []error
	for _, task := range r.tasks {
		errs = append(errs, mount.DropTmpfs(layout.Join(root.Task(id, task.spec.Name), "secrets")))
	}
	err := r.disconnect(ctx)
	if err == nil {
		err = mount.RemoveTree(root.Run(id))
	}
	return errors.Join(append(errs, err)...)
}

func parent(path model.HostPath) model.HostPath { return model.HostPath(filepath.Dir(string(path))) }

func (t *taskRunner) makeDirs() error {
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	own, state := root.Task(id, t.spec.Name), root.Driver(id, t.spec.Name)
	err := makeDirs(
		directory{own, 0o700},
		directory{layout.Join(own, "local"), openDir},
		directory{layout.Join(own, "secrets"), openDir},
		directory{layout.Join(own, "tmp"), openDir | fs.ModeSticky},
		directory{parent(state), passDir},
		directory{state, 0o700},
	)
	if err != nil {
		return err
	}
	return mount.Tmpfs(layout.Join(own, "secrets"), secretsBytes, openDir)
}

// furnish gives the task's user what is the user's.
func (t *taskRunner) furnish(user driver.User) (err error) {
	root, id := t.node.config.Dir, t.alloc.alloc.ID
	if !t.driver.Isolated() {
		err = os.Lchown(string(root.Task(id, t.spec.Name)), user.UID, user.GID)
	}
	if err == nil && !t.driver.Isolated() && (user.UID != 0 || t.spec.Plugin == nil) {
		// Such a task finds its directories by their paths on the host. One that starts as root
		// may change its user, unless it is a plugin, which must stay root to mount.
		err = errors.Join(os.Chmod(string(root.Alloc(id)), passDir), os.Chmod(string(root.Run(id)), passDir))
	}
	if err == nil && t.spec.Plugin != nil {
		err = t.makePluginDirs(user)
	}
	return err
}

// makeSources makes the missing directories that Docker's short form of a bind expects
// to appear. The driver has by now allowed the task to have them.
func (t *taskRunner) makeSources(user driver.User) error {
	task, own := t.describe(), t.node.config.Dir.Alloc(t.alloc.alloc.ID)
	for _, m := range task.Config.Mounts {
		if !m.MakeSource {
			continue
		}
		source := m.Source
		if !filepath.IsAbs(source) {
			source = string(layout.Join(task.Dir, source))
		}
		if _, err := os.Lstat(source); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := makeSource(source, own, user); err != nil {
			return err
		}
	}
	return nil
}

// makeSource follows no link out of the allocation's directory, where tasks can plant one.
func makeSource(source string, own model.HostPath, user driver.User) error {
	name, err := filepath.Rel(string(own), source)
	if err != nil || !filepath.IsLocal(name) {
		return os.MkdirAll(source, 0o755)
	}
	root, err := os.OpenRoot(string(own))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(name, 0o755); err != nil {
		return err
	}
	return root.Lchown(name, user.UID, user.GID)
}
