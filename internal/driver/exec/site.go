package exec

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/oci"
)

// site is where the launcher lays out a container's root and the sources of its
// mounts: a tmpfs over the state directory, in the launcher's own mount namespace.
// The host never sees it, so a crash leaves nothing to unmount.
//
// Every source is copied first. Then the namespace is cut off from the host, and
// only then is anything mounted. So the sole mounts that propagate to the host are
// those which a task makes in a bidirectional one, even if that is the host's root.
type site string

func (s site) path(parts ...string) string {
	return filepath.Join(append([]string{string(s)}, parts...)...)
}

// assemble builds the root, and points the spec at it and at the copied sources.
func (s site) assemble(spec *specs.Spec, chrootEnv map[string]string) error {
	sources := map[int]tree{}
	for i, mount := range spec.Mounts {
		if mount.Type != oci.Bind {
			continue
		}
		source, err := copyTree(mount.Source, mount.Options)
		if err != nil {
			return fmt.Errorf("mount at %s: %w", mount.Destination, err)
		}
		sources[i] = source
	}
	entries, err := copyView(chrootEnv, oci.OwnNetwork(spec))
	if err != nil {
		return err
	}

	view, err := s.open()
	if err != nil {
		return err
	}
	spec.Root.Path = view.root
	if err := view.show(entries); err != nil {
		return err
	}
	for i, source := range sources {
		if err := s.stage(view, &spec.Mounts[i], source, strconv.Itoa(i)); err != nil {
			return fmt.Errorf("mount at %s: %w", spec.Mounts[i].Destination, err)
		}
	}
	if err := oci.BindDevices(spec, string(s)); err != nil {
		return err
	}
	if err := oci.Arrange(spec.Mounts); err != nil {
		return err
	}
	return view.finish(spec.Mounts)
}

func (s site) open() (*view, error) {
	// As slaves, the copies of other tasks' volumes go when the host unmounts them.
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return nil, fmt.Errorf("stop propagation to the host: %w", err)
	}
	if err := mountTmpfs(string(s), "mode=700"); err != nil {
		return nil, err
	}
	root := s.path("root")
	if err := os.Mkdir(root, 0o755); err != nil {
		return nil, err
	}
	if err := mountTmpfs(root, "mode=755"); err != nil {
		return nil, err
	}
	return newView(root, s.path("layers"))
}

// stage attaches a copied source where libcontainer can bind it from. The host's
// /dev becomes part of the view, so that mount points in it are not made on the host.
func (s site) stage(view *view, mount *specs.Mount, source tree, name string) (err error) {
	if mount.Destination == "/dev" && !slices.Contains(mount.Options, "rshared") {
		mount.Source, err = view.attach(source, mount.Destination)
		return err
	}
	mount.Source = s.path(name)
	if err := makeMountPoint(mount.Source, source.isDir); err != nil {
		return err
	}
	return source.attach(mount.Source)
}

func mountTmpfs(dir, options string) error {
	if err := unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID, options); err != nil {
		return &fs.PathError{Op: "mount a tmpfs at", Path: dir, Err: err}
	}
	return nil
}

func makeMountPoint(path string, isDir bool) error {
	if isDir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}
