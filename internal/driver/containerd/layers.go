package containerd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/core/mount"
	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// largestFile bounds what an image can make the agent read.
const largestFile = 16 << 20

// layers are the directories of an image, topmost first. They are read as an overlay
// would show them, without a mount that a killed agent could leave behind.
type layers []string

var _ securejoin.VFS = layers(nil)

func layersOf(view []mount.Mount) (layers, error) {
	for _, m := range view {
		if m.Type == "bind" {
			return layers{m.Source}, nil
		}
		for _, option := range m.Options {
			if dirs, ok := strings.CutPrefix(option, "lowerdir="); ok {
				return strings.Split(dirs, ":"), nil
			}
		}
	}
	return nil, fmt.Errorf("the snapshot is neither a bind nor an overlay: %v", view)
}

// readFile follows links as a task would.
func (l layers) readFile(name string) ([]byte, error) {
	resolved, err := securejoin.SecureJoinVFS("/", name, l)
	if err != nil {
		return nil, err
	}
	path, info, err := l.locate(resolved)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > largestFile {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", name, largestFile>>20)
	}
	return os.ReadFile(path)
}

func (l layers) Lstat(name string) (fs.FileInfo, error) {
	_, info, err := l.locate(name)
	return info, err
}

func (l layers) Readlink(name string) (string, error) {
	path, _, err := l.locate(name)
	if err != nil {
		return "", err
	}
	return os.Readlink(path)
}

// locate returns the host's path of the topmost entry with a name. It follows no link.
func (l layers) locate(name string) (path string, info fs.FileInfo, err error) {
	dirs := l
	for part := range strings.SplitSeq(strings.TrimPrefix(filepath.Clean(name), "/"), "/") {
		if path, info, dirs, err = dirs.child(part); err != nil {
			return "", nil, &fs.PathError{Op: "look up", Path: name, Err: err}
		}
	}
	return path, info, nil
}

// child returns the topmost entry with a name and, for a directory, the layers that merge into it.
func (l layers) child(name string) (path string, info fs.FileInfo, merged layers, err error) {
	for _, dir := range l {
		candidate := filepath.Join(dir, name)
		found, err := os.Lstat(candidate)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", nil, nil, err
		}
		if info == nil && !isWhiteout(found) {
			path, info = candidate, found
		}
		if !found.IsDir() {
			break
		}
		if merged = append(merged, candidate); isOpaque(candidate) {
			break
		}
	}
	if info == nil {
		return "", nil, nil, unix.ENOENT
	}
	return path, info, merged, nil
}

func isWhiteout(info fs.FileInfo) bool {
	status, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode()&fs.ModeCharDevice != 0 && status.Rdev == 0
}

func isOpaque(dir string) bool {
	value := make([]byte, 1)
	_, err := unix.Lgetxattr(dir, "trusted.overlay.opaque", value)
	return err == nil && value[0] == 'y'
}
