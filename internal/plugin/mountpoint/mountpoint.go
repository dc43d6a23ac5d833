// Package mountpoint examines, makes and removes the places at which the built-in
// plugins mount volumes.
package mountpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// At returns the topmost mount at path, or nil. It does not touch the mounted
// file system, which may be broken.
func At(path string) (*mountinfo.Info, error) {
	path = filepath.Clean(path)
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("resolve %s: %w", path, err)
	}
	path = filepath.Join(parent, filepath.Base(path))
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path, false })
	if err != nil {
		return nil, fmt.Errorf("list mounts: %w", err)
	}
	if len(mounts) == 0 {
		return nil, nil
	}
	return mounts[len(mounts)-1], nil
}

// ReadOnly reports whether the mount itself forbids writing.
func ReadOnly(m *mountinfo.Info) bool {
	return slices.Contains(strings.Split(m.Options, ","), "ro")
}

// Occupied is the answer to a call that finds another mount at its path.
func Occupied(path string) error {
	return status.Errorf(codes.AlreadyExists, "%s already holds another volume, or this one with other options", path)
}

// Make creates a target directory, unless it exists. Its parent is the caller's to provide.
func Make(target string) error {
	if err := os.Mkdir(target, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("make the target: %w", err)
	}
	return nil
}

// Remove deletes a target, if it exists. A directory must be empty.
func Remove(target string) error {
	if err := os.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("remove the target: %w", err)
	}
	return nil
}
