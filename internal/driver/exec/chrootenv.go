package exec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/berth-project/berth/internal/driver/oci"
)

const resolvConf = "/etc/resolv.conf"

var systemDirs = []string{"/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/sbin", "/usr"}

// entry is a host path that every task sees: a symbolic link, or else a read-only tree.
type entry struct {
	target string
	link   string
	tree   tree
}

// viewOf fills in the default for a chroot_env.
func viewOf(chrootEnv map[string]string) map[string]string {
	if chrootEnv == nil {
		chrootEnv = map[string]string{}
		for _, dir := range systemDirs {
			chrootEnv[dir] = dir
		}
	}
	return chrootEnv
}

// copyView returns the entries of a chroot_env, parents first.
func copyView(chrootEnv map[string]string, ownNetwork bool) ([]entry, error) {
	chrootEnv = viewOf(chrootEnv)
	var entries []entry
	for source, target := range chrootEnv {
		found, err := copyEntry(chrootEnv, path.Join("/", source), path.Join("/", target))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("show %s to the task: %w", source, err)
		}
		entries = append(entries, found)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.target, b.target) })

	// Resolvers such as systemd's keep the file under /run, with a link in /etc.
	resolver := oci.Resolver(ownNetwork)
	resolved, err := filepath.EvalSymlinks(resolver)
	if err == nil && shows(chrootEnv, path.Dir(resolvConf)) && (resolver != resolvConf || !shows(chrootEnv, resolved)) {
		found, err := copyEntry(nil, resolved, resolvConf)
		if err != nil {
			return nil, fmt.Errorf("show %s to the task: %w", resolved, err)
		}
		entries = append(entries, found)
	}
	return entries, nil
}

// copyEntry keeps a link as a link if it leads to the same place in the task.
func copyEntry(chrootEnv map[string]string, source, target string) (entry, error) {
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return entry{}, err
	}
	if link, err := os.Readlink(source); err == nil && source == target && shows(chrootEnv, resolved) {
		return entry{target: target, link: link}, nil
	}
	copied, err := copyTree(resolved, []string{"rprivate", "rro"})
	return entry{target: target, tree: copied}, err
}

// shows reports whether tasks see a host path under its own name.
func shows(chrootEnv map[string]string, hostPath string) bool {
	for source, target := range chrootEnv {
		if path.Clean(source) == path.Clean(target) && oci.Beneath(source, hostPath) {
			return true
		}
	}
	return false
}
