package node

import (
	"errors"
	"io/fs"
	"os"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
)

const (
	// socketAliases holds short names for socket directories whose own path is too long.
	socketAliases = "/run/berth"
	// longestSocketPath is the kernel's limit.
	longestSocketPath = 107
)

// makePluginDirs makes a plugin's directories for its user alone: whoever reaches the
// socket can mount and delete any volume.
func (t *taskRunner) makePluginDirs(user driver.User) error {
	root, id := t.node.config.Dir, t.spec.Plugin.ID
	sockets := root.SocketDir(t.alloc.alloc.ID, t.spec.Name)
	if err := makeDirs(directory{sockets, 0o700}, directory{root.Plugin(id), passDir}, directory{root.PluginData(id), 0o700}); err != nil {
		return err
	}
	if user.UID != 0 {
		if err := errors.Join(os.Lchown(string(sockets), user.UID, user.GID), os.Lchown(string(root.PluginData(id)), user.UID, user.GID)); err != nil {
			return err
		}
	}
	if err := os.Remove(string(layout.Join(sockets, layout.SocketName))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if alias := t.socketAlias(); alias != "" {
		if err := makeDirs(directory{socketAliases, passDir}); err != nil {
			return err
		}
		if err := os.Symlink(string(sockets), string(alias)); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// socketAlias is the short name under which a plugin without isolation finds its
// socket's directory, or "" if it needs none.
func (t *taskRunner) socketAlias() model.HostPath {
	sockets := t.node.config.Dir.SocketDir(t.alloc.alloc.ID, t.spec.Name)
	if t.spec.Plugin == nil || t.driver.Isolated() || len(layout.Join(sockets, layout.SocketName)) <= longestSocketPath {
		return ""
	}
	return layout.Join(socketAliases, model.Digest(string(sockets)))
}

func (t *taskRunner) removeSocketAlias() {
	if alias := t.socketAlias(); alias != "" {
		if err := os.Remove(string(alias)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.node.config.Log.Warn("left a socket's alias", "error", err)
		}
	}
}
